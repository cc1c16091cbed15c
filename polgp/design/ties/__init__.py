"""Predictors that were made from one another beforehand, and so move together."""

from polgp.design.ties.following import Ties
from polgp.design.ties.search import find_ties

__all__ = ["Ties", "find_ties"]
