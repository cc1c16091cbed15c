"""Moments, draws and row influences of functionals; sandwich and survey variances."""
