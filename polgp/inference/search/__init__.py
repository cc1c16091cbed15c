"""The search for the mode of the hyperparameters, and for a basis that is large enough."""
