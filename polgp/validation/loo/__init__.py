"""`loo()`: leaving out one row, subject or cluster at a time, from a single fit."""
