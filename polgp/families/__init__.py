"""Likelihoods and links. A `Family` with a `name`, in any file here, is one that `gp` offers."""

from importlib import import_module
from pkgutil import iter_modules

from polgp.families.base import Family, LatentScale, Nuisance, Outcomes
from polgp.families.links import LINKS

FAMILIES: dict[str, type[Family]] = {
    kind.name: kind
    for module in iter_modules(__path__)
    for kind in vars(import_module(f"{__name__}.{module.name}")).values()
    if isinstance(kind, type) and issubclass(kind, Family) and "name" in vars(kind)
}

__all__ = ["FAMILIES", "LINKS", "Family", "LatentScale", "Nuisance", "Outcomes"]
