"""`cv()`: planning folds, finding which of their rows can be scored, and scoring them."""
