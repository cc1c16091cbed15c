"""How much each row counts in an effect, where rows do not count equally."""
