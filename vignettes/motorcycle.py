"""Acceleration of a head in a simulated crash: uncertain hyperparameters, and unequal noise."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import polgp

# The exact kernel, whose few hyperparameters are the subject here.
gp = partial(polgp.gp, kernel="se")
crash = polgp.datasets.load("mcycle")
grid = pd.DataFrame({"times": np.linspace(2.4, 57.6, 200)})


def covered(fit, rows):
    """Whether each row lies inside its 95% prediction interval."""
    frame = fit.get_prediction(rows).summary_frame()
    return rows["accel"].between(frame["obs_ci_lower"], frame["obs_ci_upper"])


def draw(ax, fit, title):
    """The curve and its band, and dashes for the interval of a new observation."""
    fit.plot("times", ax=ax).set_title(title, fontsize="medium")
    limits = fit.get_prediction(grid).summary_frame()[["obs_ci_lower", "obs_ci_upper"]]
    ax.plot(grid["times"], limits, "k--", linewidth=0.8)
    ax.label_outer()


# MAP takes one value of the hyperparameters. The other two methods average over them.
tenth, rest = crash[::10], crash.drop(crash.index[::10])
methods = ["map", "integrate", "mcmc"]
figure, axes = plt.subplots(2, 3, figsize=(10, 6), sharex=True, sharey=True, layout="constrained")
results = {}
for row, data in zip(axes, [crash, tenth], strict=True):
    for ax, method in zip(row, methods, strict=True):
        fit = gp("accel ~ times", data, method=method, cov_type="posterior")
        draw(ax, fit, f"{method}, {len(data)} rows")
        results[len(data), method] = {
            "sigma_y": fit.hyperparameters["sigma_y"],
            "SE of the curve": fit.get_prediction(crash).summary_frame()["mean_se"].mean(),
        }
        if data is tenth:
            ax.plot(rest["times"], rest["accel"], "+", color="0.5", markersize=3, zorder=0)
            results[len(data), method]["other rows covered"] = covered(fit, rest).mean()
figure.savefig("motorcycle_methods.png", dpi=110)
table = pd.DataFrame(results).T.rename_axis(["rows", "method"])
print(table.round(2).to_string(na_rep=""))

# One tenth could be a fluke, so take each of the ten in turn.
coverage = {
    method: pd.concat(
        covered(gp("accel ~ times", crash[i::10], method=method), crash.drop(crash.index[i::10]))
        for i in range(10)
    ).mean()
    for method in ("map", "integrate")
}
print("\nOther rows covered, over all ten tenths")
print(pd.Series(coverage).round(2).to_string(), end="\n\n")
assert coverage["map"] + 0.03 < coverage["integrate"]

# The noise is tiny before the impact and large after it. Give log σ a GP of its own.
fits = {
    "constant noise": gp("accel ~ times", crash, cov_type="posterior"),
    "noise model": gp("accel ~ times", crash, noise="~ gp(times)"),
}
figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
for ax, (name, fit) in zip(axes, fits.items(), strict=True):
    draw(ax, fit, name)
figure.savefig("motorcycle_noise.png", dpi=110)

# Ten-fold cross-validation fits the noise model again without the rows that it scores.
scores = polgp.compare({name: fit.cv(k=10) for name, fit in fits.items()})
print(scores.round(1))
assert scores.loc["constant noise", "elpd_diff"] < -20
