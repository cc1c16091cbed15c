"""Twenty years of daily births in the United States, taken apart one term at a time."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.dates import DateFormatter

import polgp
from polgp import gp

days = polgp.datasets.load("births")
days["date"] = pd.to_datetime(days["date"])
days["day"] = days["date"].dt.strftime("%m-%d")
days["wday"] = pd.Categorical(days["wday"], ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])
moving = {
    "Memorial Day": "month == 5 and wday == 'Mon' and day_of_month >= 25 and year >= 1971",
    "Labor Day": "month == 9 and wday == 'Mon' and day_of_month <= 7",
    "Thanksgiving": "month == 11 and wday == 'Thu' and 22 <= day_of_month <= 28",
}
holiday = np.select([days.eval(rule) for rule in moving.values()], list(moving), "none")
days["holiday"] = pd.Categorical(holiday, ["none", *moving])

terms = {
    "trend": "gp(date)",
    "season": "gp(date, kernel='periodic', period=365.25)",
    "weekday": "gp(date, by=wday)",
    "day of year": "(1 | day)",
    "moving holidays": "holiday",
}
# Three terms are functions of the date, and each could imitate the others. Fixed length-scales
# say which is which: a year for the trend, about a month for the season, five years for weekdays.
lengths = {"trend": 365, "season": 0.5, "weekday": 5 * 365}

scores, used = {}, []
for name in terms:
    used.append(name)
    prefix = {own: f"{terms[own]}." if len(used) > 1 else "" for own in used}
    fixed = {f"{prefix[own]}lengthscale[date]": lengths[own] for own in used if own in lengths}
    formula = "log(births) ~ " + " + ".join(terms[own] for own in used)
    fit = gp(formula, days, hyperparameters=fixed)
    scores[f"+ {name}"] = fit.loo()

table = polgp.compare(scores)
print(table.round(0), end="\n\n")
print(fit.relevance().round(3).to_string(), end="\n\n")
print(fit.ame("holiday"))
assert list(table.index) == list(scores)[::-1]  # every term helps

fit.plot_components().savefig("births_components.png", dpi=110)

# components() gives the numbers behind the panels, here for the days of one leap year.
year = days[days["year"] == 1988].set_index("date", drop=False)
own = fit.components(year).query("term == '(1 | day)'")
change = 100 * np.expm1(own["estimate"])
figure, ax = plt.subplots(figsize=(9, 3.2), layout="constrained")
ax.plot(change, color="black", linewidth=0.8)
for date in [*change.nsmallest(4).index, *change.nlargest(1).index]:
    ax.annotate(f" {date.day} {date:%b}", (date, change[date]), va="center", fontsize="small")
ax.xaxis.set_major_formatter(DateFormatter("%b"))
ax.set(ylabel="Change in births (%)", title="Day of the year, beyond the season")
figure.savefig("births_days.png", dpi=110)
assert f"{change.idxmin():%d %b}" == "25 Dec"
