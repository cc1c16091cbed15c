"""What is said of leave-one-out and of folds."""
