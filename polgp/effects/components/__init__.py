"""The additive parts of f, and each group's random effects."""
