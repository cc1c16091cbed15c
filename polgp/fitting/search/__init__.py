"""The posterior mode of the hyperparameters."""
