"""Models side by side, other libraries' results, and pooling."""
