"""One module per output format. Each escapes text in the way that its format needs."""
