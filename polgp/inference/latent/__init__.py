"""A model, and the Gaussian posterior of its latent functions at given hyperparameters."""
