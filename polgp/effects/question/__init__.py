"""What a call asks for: the contrasts, the rows and subgroups averaged over, and the scale."""
