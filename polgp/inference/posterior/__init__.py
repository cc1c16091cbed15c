"""Moments and draws of functionals of f, under one Gaussian posterior or a mixture."""
