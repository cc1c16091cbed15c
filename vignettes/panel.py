"""Do beer taxes lower traffic deaths? 48 US states from 1982 to 1988."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import polgp
from polgp import gp


def estimates(data):
    """The coefficient of x and its 95% interval, three ways. All have state and year effects."""
    two_way = "y ~ x + C(state) + C(year)"
    ols = smf.ols(two_way, data)
    fits = {
        "OLS, classical errors": ols.fit(),
        "OLS, clustered errors": ols.fit(cov_type="cluster", cov_kwds={"groups": data["state"]}),
        # An exponential kernel over years is an AR(1) process, here one for each state.
        "GP errors": gp(two_way + " + gp(year, by=state, kernel='exponential')", data),
    }
    rows = {name: [fit.params["x"], *fit.conf_int().loc["x"]] for name, fit in fits.items()}
    return pd.DataFrame(rows, ["estimate", "low", "high"]).T


states = polgp.datasets.load("fatalities")
real = estimates(states.assign(y=10_000 * states["fatal"] / states["pop"], x=states["beertax"]))
print("Deaths per 10,000 people, for a dollar of tax on a case of beer", real.round(2), sep="\n")

# Which interval can be trusted? Simulate panels in which both x and the errors persist.
rng, units, years, beta = np.random.default_rng(0), 20, 15, 0.5


def persistent():
    series = rng.normal(size=(units, years))
    for year in range(1, years):
        series[:, year] = 0.8 * series[:, year - 1] + 0.6 * series[:, year]
    return series.ravel()


def simulate():
    state, year = np.divmod(np.arange(units * years), years)
    level = rng.normal(size=units)[state]
    x = persistent() + 0.5 * level
    y = beta * x + level + np.sin(year) + persistent() + rng.normal(0, 0.3, len(x))
    return pd.DataFrame({"state": state, "year": year, "x": x, "y": y})


runs = pd.concat(estimates(simulate()) for _ in range(200))
runs = runs.assign(
    coverage=(runs["low"] < beta) & (beta < runs["high"]), width=runs["high"] - runs["low"]
)
simulated = runs[["coverage", "width"]].groupby(level=0, sort=False).mean()
print("\n95% intervals in 200 simulated panels", simulated.round(3), sep="\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 2.6), sharey=True, layout="constrained")
left.hlines(real.index, real["low"], real["high"], color="black")
left.plot(real["estimate"], real.index, "ko")
left.locator_params(axis="x", nbins=5)
left.axvline(0, color="0.4", linestyle=":")
left.set(title="Traffic deaths", xlabel="Coefficient of the beer tax", ylim=(2.5, -0.5))
right.plot(simulated["coverage"], simulated.index, "ko")
right.axvline(0.95, color="0.4", linestyle=":")
right.set(title="Simulated panels", xlabel="Coverage of 95% intervals", xlim=(0.6, 1))
figure.savefig("panel_estimates.png", dpi=110)

assert simulated.loc["GP errors", "coverage"] >= 0.92 > simulated["coverage"].min()
assert simulated.loc["GP errors", "width"] < simulated.loc["OLS, clustered errors", "width"]
