"""Robust, clustered and design-based covariances of functionals."""
