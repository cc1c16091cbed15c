"""Research designs. Each asks the core for a few fits, and combines them into one effect."""
