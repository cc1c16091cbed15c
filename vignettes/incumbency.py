"""Does barely winning a Senate seat help a party the next time?"""

import polgp

senate = polgp.datasets.load("senate_races")
effect = polgp.rd("vote ~ 1", senate, running="margin", cutoff=0)
print(effect)

controlled = polgp.rd("vote ~ termshouse + log(population)", senate, running="margin", cutoff=0)
print(controlled.placebos()[["kind", "placebo", "estimate", "p_value"]])

effect.plot().figure.savefig("incumbency.png", dpi=110)
