"""Three parties: how did views on Europe move British votes, and for whom?"""

import matplotlib.pyplot as plt

import polgp
from polgp import gp

voters = polgp.datasets.load("beps").rename(columns={"political.knowledge": "knowledge"})
formula = "vote ~ age + gender + Blair + Hague + Kennedy + Europe + knowledge"
fits = {
    "Logit": gp(formula, voters, "multinomial", kernel="none"),
    "GP": gp(formula, voters, "multinomial"),
}
scores = polgp.compare(fits)
print(scores.round(1), end="\n\n")
assert scores.index[0] == "GP"

# From the most pro-European view to the most sceptical, by knowledge of the parties' positions.
shift = {"values": {"Europe": (1, 11)}, "at": {"knowledge": [0, 3]}}
effects = {name: fit.ame("Europe", **shift) for name, fit in fits.items()}
print(polgp.table(effects))

figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharex=True, sharey=True, layout="constrained")
for ax, (name, effect) in zip(axes, effects.items(), strict=True):
    effect.plot(ax=ax).set(title=name, xlabel="Change in the chance of that vote")
figure.savefig("vote.png", dpi=110)
