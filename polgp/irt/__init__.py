"""Ideal points from votes or survey answers. `polgp.irt` is the function in `api.py`."""
