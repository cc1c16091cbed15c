"""A drug in children's blood, whose clearance matures with age along an unknown, rising curve."""

import numpy as np
import pandas as pd

import polgp
from polgp import gp


def log_clearance(age):
    """The truth, in litres an hour for 70 kg: two fifths of an adult's at birth."""
    return np.log(3 * (1 - 0.6 * np.exp(-age / 1.5)))


# Sixty simulated children, each measured six times after one injection.
rng = np.random.default_rng(1)
age = 12 * rng.random(60) ** 2
children = pd.DataFrame({"child": range(60), "age": age})
children["size"] = (3.5 + 6 * age**0.7) * rng.lognormal(0, 0.1, 60) / 70
clearance = np.exp(log_clearance(age) + rng.normal(0, 0.12, 60)) * children["size"] ** 0.75
volume = 20 * rng.lognormal(0, 0.1, 60) * children["size"]
blood = children.merge(pd.DataFrame({"hours": [0.5, 1, 2, 4, 8, 12]}), how="cross")
blood["dose"] = 200 * blood["size"]
peak, rate = (own[blood.child].to_numpy() for own in (1 / volume, clearance / volume))
blood["conc"] = blood.dose * peak * np.exp(-rate * blood.hours + rng.normal(0, 0.1, len(blood)))

# Pharmacology gives the curve in time and in body size. It does not give the curve in age.
curve = "log(conc) ~ log(dose / size) - v - exp(cl - v) * size^-0.25 * hours"
start = {"cl": 1, "v": 3}


def fit(of_clearance, **options):
    parameters = {"cl": of_clearance, "v": "~ (1 | child)"}
    return gp(curve, blood, parameters=parameters, start=start, **options)


fits = {
    "no maturation": fit("~ (1 | child)"),
    "linear": fit("~ age + (1 | child)", kernel="none"),
    "monotone GP": fit("~ gp(sqrt(age)) + (1 | child)", monotone={"cl.age": "increasing"}),
}
print(polgp.compare({name: own.cv(k=5, groups="child") for name, own in fits.items()}).round(1))
best = fits["monotone GP"]

# A parameter's name is a scale: here, log clearance, averaged over these children.
ages = [0.1, 0.5, 1, 2, 5, 10]
found = best.margins(at={"age": ages}, scale="cl").to_frame()
found["truth"] = log_clearance(found["age"])
print(found[["age", "truth", "estimate", "conf_low", "conf_high"]].round(2).to_string(index=False))
assert found["estimate"].is_monotonic_increasing
assert (found["estimate"] - found["truth"]).abs().max() < 0.12

ax = best.plot("age", scale="cl")
grid = np.linspace(age.min(), age.max(), 200)
ax.plot(grid, log_clearance(grid), "k--", label="truth")
ax.set(xlabel="Age in years", ylabel="Log clearance")
ax.legend(frameon=False)
ax.figure.savefig("maturation.png", dpi=110, bbox_inches="tight")
