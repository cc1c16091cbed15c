"""Likelihoods and links."""

from polgp.families.base import Family, LatentScale, Nuisance, Outcomes
from polgp.families.binomial import Binomial
from polgp.families.continuous import Gaussian
from polgp.families.counts import NegativeBinomial, Poisson
from polgp.families.links import LINKS
from polgp.families.ordinal import Ordinal
from polgp.families.student_t import StudentT

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (Gaussian, Binomial, Poisson, NegativeBinomial, StudentT, Ordinal)
}

__all__ = [
    "FAMILIES",
    "LINKS",
    "Family",
    "LatentScale",
    "Nuisance",
    "Outcomes",
]
