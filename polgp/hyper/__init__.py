"""The hyperparameters: their priors, and their search, integration and sampling."""
