"""The change set: one diff and one merge, for every kind of sink."""
