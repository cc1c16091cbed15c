"""What `tests()` and `versus_linear()` say of each variable."""
