"""From a model frame to a `Model` of one or several latent functions."""
