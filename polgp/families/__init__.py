"""Likelihoods and links. `gp` offers each `Likelihood` with a `name`, in any file here."""

from importlib import import_module
from pkgutil import iter_modules

from polgp.families.base import LatentScale, Likelihood, Nuisance, Outcomes
from polgp.families.links import LINKS

FAMILIES: dict[str, type[Likelihood]] = {
    kind.name: kind
    for module in iter_modules(__path__)
    for kind in vars(import_module(f"{__name__}.{module.name}")).values()
    if isinstance(kind, type) and issubclass(kind, Likelihood) and "name" in vars(kind)
}

__all__ = ["FAMILIES", "LINKS", "LatentScale", "Likelihood", "Nuisance", "Outcomes"]
