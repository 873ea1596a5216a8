"""Dead letters: what they are, sending them again, and the record of that."""
