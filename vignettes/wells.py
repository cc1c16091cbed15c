"""Who switches from an unsafe well? Two logits and two GPs, ranked by how well they predict."""

import pandas as pd

import polgp
from polgp import gp

wells = polgp.datasets.load("wells")
wells["schooling"] = pd.cut(
    wells["education"], [-1, 0, 5, 11, 99], labels=["none", "1-5", "6-11", "12+"]
)
short = "switch ~ log(arsenic) + distance"
full = short + " + schooling"

# kernel="none" is the plain logit. Leave-one-out needs no refitting.
logit = gp(short, wells, family="binomial", kernel="none").loo()
print(logit, end="\n\n")
assert (round(logit.elpd), round(logit.se)) == (-1952, 16)

# Does schooling add anything? The difference is far surer than either score, since it is paired.
richer = gp(full, wells, family="binomial", kernel="none").loo()
logits = polgp.compare({"logit": logit, "logit + schooling": richer})
print(logits.round(1), end="\n\n")
assert logits.loc["logit", "elpd_diff"] < -2 * logits.loc["logit", "se_diff"]

# Do the logits miss a curve or an interaction? A GP on the same variables would find it.
fit = gp(full, wells, family="binomial")
models = {
    "logit": logit,
    "logit + schooling": richer,
    "GP": gp(short, wells, family="binomial"),
    "GP + schooling": fit,
}
table = polgp.compare(models)
print(table.round(1), end="\n\n")
assert table.index[0] == "GP + schooling"

# The GP has found an interaction: distance deters the educated less.
print(fit.ame("distance", by="schooling"))

ax = richer.plot(fit, names=("logit", "GP"))
ax.figure.savefig("wells_pointwise.png", dpi=110)
fit.plot_diagnostics().savefig("wells_diagnostics.png", dpi=110)
