"""Fixed effects, and what short panels and staggered treatments have in their place."""
