"""The default priors of the trend and of each term, in the data's units."""
