"""What `kernel="none"` means for a GLM: no prior, and so possibly no maximum."""
