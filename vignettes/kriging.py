"""What is a location worth? 932 house sales around Sacramento, California."""

import polgp
from polgp import gp

sales = polgp.datasets.load("sacramento")
house = "log(price) ~ log(sqft) + beds + baths + type"
place = "gp(longitude, latitude, kernel='matern32', distance='sphere')"

# Beside a gp() term the covariates are linear. Distances are in kilometres on the globe.
fit = gp(f"{house} + {place}", sales)
print(fit.summary(), end="\n\n")
print(fit.relevance().round(2).to_string(), end="\n\n")

# The price of one typical house wherever it might stand, and how well that is known.
fit.plot_surface("longitude", "latitude").savefig("kriging_surface.png", dpi=110)

# Leaving out one sale asks about a house among known neighbours. Leaving out whole postcodes
# asks about a neighbourhood with no sales, which is harder.
fits = {"house and place": fit, "house alone": gp(house, sales, kernel="none")}
by_sale = polgp.compare(fits)
by_postcode = polgp.compare({name: own.cv(10, groups="zip") for name, own in fits.items()})
print("Leaving out one sale", by_sale.round(1), sep="\n", end="\n\n")
print("Leaving out postcodes", by_postcode.round(1), sep="\n")
assert by_sale.loc["house alone", "elpd_diff"] < -4 * by_sale.loc["house alone", "se_diff"]
