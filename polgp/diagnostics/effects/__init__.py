"""Checks of a fit together with what was asked of it."""
