"""From a formula's text to a tree of terms, and the expressions inside them."""
