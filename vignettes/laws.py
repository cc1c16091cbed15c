"""Laws that many states adopted in turn, and a policy of one state."""

import matplotlib.pyplot as plt

import polgp

castle = polgp.datasets.load("castle")
call = {"treatment": "post", "panel": ("sid", "year")}
laws = polgp.did("l_homicide ~ 1", castle, **call)
plain = polgp.did("l_homicide ~ 1", castle, **call, kernel="none")
print(polgp.table({"Plain imputation": plain, "GP": laws}))
print(laws.pretrend_test())

texas = polgp.datasets.load("texas")
texas["expansion"] = (texas.state == "Texas") & (texas.year >= 1993)
prisons = polgp.did("bmprison ~ 1", texas, treatment="expansion", panel=("state", "year"))
print(prisons)
print(prisons.pretrend_test())

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
laws.plot(ax=left).set_title("Castle-doctrine laws", fontsize="medium")
prisons.plot_counterfactual(ax=right)
figure.savefig("laws.png", dpi=110)
