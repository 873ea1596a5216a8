"""A receipt, for people to read."""
