"""Plan, apply, verify and undo: the only code that orders effects."""
