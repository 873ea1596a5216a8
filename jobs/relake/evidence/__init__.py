"""A table is changed only on complete evidence: which keys need more, and what it shows."""
