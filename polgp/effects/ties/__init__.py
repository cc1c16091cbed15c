"""Predictors that are functions of one another, such as a square that was made beforehand."""

from polgp.effects.ties.messages import tied_columns
from polgp.effects.ties.search import find_ties

__all__ = ["find_ties", "tied_columns"]
