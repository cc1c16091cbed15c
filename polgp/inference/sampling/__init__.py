"""Averaging over the hyperparameters: importance sampling, a grid, and MCMC."""
