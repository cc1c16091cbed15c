"""What does a year of school pay, for men who stayed on because a college was near?"""

import polgp

men = polgp.datasets.load("card")
regions = " + ".join(name for name in men if name.startswith("reg"))
formula = f"lwage ~ exper + I(exper**2) + black + smsa + south + smsa66 + {regions}"
call = {"treatment": "educ", "instrument": "nearc4"}

effect = polgp.iv(formula, men, **call)
print(polgp.table({"2SLS": polgp.iv(formula, men, **call, kernel="none"), "GP": effect}))
print(effect.first_stage().round(2).to_string())
print(effect.anderson_rubin().round(3))

effect.plot().figure.savefig("schooling.png", dpi=110)
