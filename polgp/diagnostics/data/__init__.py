"""Checks of a design, before it is fitted."""
