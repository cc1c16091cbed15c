"""Who switches from an unsafe well to a safe one? 3,020 households in Bangladesh."""

import polgp
from polgp import gp

wells = polgp.datasets.load("wells")
fit = gp(
    "switch ~ log(arsenic) + distance + education + C(association)", data=wells, family="binomial"
)
print(fit.summary())
print(fit.ame(by="association"))

ax = fit.plot("distance")
ax.figure.savefig("quickstart_distance.png", dpi=110)
print("Saved quickstart_distance.png")

# More arsenic makes a household likelier to switch, and a longer walk less likely.
effects = fit.ame().to_frame().set_index("term")
assert effects.loc["arsenic", "conf_low"] > 0 > effects.loc["distance", "conf_high"]
