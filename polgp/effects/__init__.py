"""Averages, contrasts and predictions: the functionals that users ask for."""
