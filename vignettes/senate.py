"""Ideal points: who in the US Senate of 2006 voted against a party from its far end?"""

import matplotlib.pyplot as plt

import polgp

senate = polgp.datasets.load("senate")
calls = [name for name in senate if name.startswith("2-")]  # the second session
options = {"person": "member", "item": calls, "codes": "voteview", "anchor": "INHOFE (R OK)"}
fit = polgp.irt(senate, **options, chains=2)
print(fit.summary(most=10), end="\n\n")

logistic = polgp.irt(senate, **options, kernel="none", chains=2, draws=200)
ranks = fit.ideal_points[["rank"]].assign(logistic=logistic.ideal_points["rank"])
moved = (ranks["rank"] - ranks["logistic"]).abs().nlargest(3).index
print(ranks.loc[moved])

parties = {"by": "party", "colors": {"D": "#08519c", "R": "#cb181d", "Indep": "0.3"}}
fit.plot(**parties).figure.savefig("senate_members.png", dpi=110)

call = "2-44"  # more money for community development grants
figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
logistic.plot_item(call, **parties, ax=axes[0]).set_title(f"Roll call {call}: logistic")
fit.plot_item(call, **parties, ax=axes[1]).set(title=f"Roll call {call}: GPIRT", ylabel="")
axes[0].get_legend().remove()
figure.savefig("senate_call.png", dpi=110)
