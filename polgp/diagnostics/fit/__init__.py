"""What a user must be told about a fit before trusting it."""
