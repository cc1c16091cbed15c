"""The correction of each subgroup's averages by its residuals."""
