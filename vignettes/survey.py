"""Who would ban abortion? A stratified, weighted survey, from its file to a table."""

import pandas as pd

import polgp
from polgp import gp

# A Stata file, as survey archives hand them out. Its value labels keep their order.
polgp.datasets.load("ces11").to_stata("ces11.dta", write_index=False)
survey = pd.read_stata("ces11.dta")

# The provinces were sampled at different rates. Clusters, if there were any, would be groups=.
design = {"weights": "weight", "strata": "province", "fpc": "population"}
formula = "abortion ~ gender + importance + education + urban"
fit = gp(formula, survey, "binomial", **design)

# Averages now stand for the population, and a subgroup's keep the whole design.
print(fit.margins(), fit.margins(by="importance"), sep="\n\n", end="\n\n")
population, sample = fit.margins().bse.item(), fit.margins(target="sample").bse.item()
print(f"The share's error: {population:.4f}, or {sample:.4f} for these respondents.", end="\n\n")
assert sample < population

models = {
    "Logit": gp(formula, survey, "binomial", kernel="none", **design),
    "GP": fit,
    "GP, outside Quebec": gp(formula, survey, "binomial", subset="province != 'QC'", **design),
}
table = polgp.table(models)
print(table)
table.save("abortion.tex")

ax = fit.ame("gender", by="importance").plot()
ax.figure.savefig("survey.png", dpi=110, bbox_inches="tight")
