"""Predictions and effects at single rows, with no averaging."""
