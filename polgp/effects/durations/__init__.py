"""Survival and the restricted mean, summed over the intervals of a duration model."""
