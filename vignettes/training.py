"""Can survey respondents stand in for an experiment's control group?"""

import pandas as pd

import polgp

experiment = polgp.datasets.load("nsw")
men = pd.concat([experiment[experiment.treat == 1], polgp.datasets.load("cps")])
formula = "re78 ~ age + educ + black + hisp + marr + re74 + re75"

effect = polgp.ate(formula, men, treatment="treat", estimand="att")
print(effect)
print(effect.balance().round(2))
print(polgp.ate("re78 ~ 1", experiment, treatment="treat"))

effect.plot_overlap().figure.savefig("training.png", dpi=110)
