"""Predictors that were made from one another beforehand, and so move together."""

from polgp.design.ties.detection import find_ties
from polgp.design.ties.tied_columns import Ties

__all__ = ["Ties", "find_ties"]
