"""The user's table: reading its columns, levels, missing values and panel structure."""
