"""Treatment effects under selection on observables."""
