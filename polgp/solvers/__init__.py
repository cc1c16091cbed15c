"""A prior factored against the sites: solves, determinants and variances."""
