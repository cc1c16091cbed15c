"""Theophylline in the blood of twelve people, measured eleven times after one dose."""

import matplotlib.pyplot as plt
import numpy as np

import polgp
from polgp import gp

blood = polgp.datasets.load("theoph")

# One curve that everybody shares, each person's deviation from it, and the dose. The drug is
# absorbed fast and cleared slowly, which the square root of time evens out.
formula = "conc ~ gp(sqrt(Time)) + gp(sqrt(Time), by=Subject) + gp(Dose)"
free = gp(formula, blood, cov_type="posterior")
shares = free.relevance()
print(shares.round(2).to_string(), end="\n\n")
free.plot_components().savefig("longitudinal_components.png", dpi=110)
assert shares["gp(sqrt(Time))"] > shares["gp(sqrt(Time), by=Subject)"] > shares["gp(Dose)"]

# Twelve people say little about the dose, but more of a drug cannot put less of it in the blood.
fits = {"free": free, "increasing": gp(formula, blood, monotone={"Dose": "increasing"})}
figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
for ax, (name, fit) in zip(axes, fits.items(), strict=True):
    fit.plot_slopes("Dose", ax=ax).set_title(name)
    effect = fit.ame("Dose", estimand="equal").to_frame().iloc[0]
    print(f"AME of Dose, {name}: {effect.estimate:.2f} (SE {effect.std_error:.2f})")
figure.savefig("longitudinal_monotone.png", dpi=110)
print(polgp.compare(fits).round(1), end="\n\n")

doses = np.linspace(blood["Dose"].min(), blood["Dose"].max(), 50)
assert fits["increasing"].margins(at={"Dose": doses}).params.is_monotonic_increasing

# A constraint is an assumption, and it binds every person's curve. In a study of sleep
# deprivation, reactions slow down on average, but not for everybody on every day.
sleep = polgp.datasets.load("sleepstudy")
formula = "Reaction ~ gp(Days) + gp(Days, by=Subject) + (1 | Subject)"
fits = {
    "free": gp(formula, sleep),
    "increasing": gp(formula, sleep, monotone={"Days": "increasing"}),
}
for name, fit in fits.items():
    slope = fit.ame(estimand="equal").params.item()
    print(f"AME of Days, {name}: {slope:.1f} ms")
scores = polgp.compare(fits)
print(scores.round(1))
assert scores.index[0] == "free"
