"""What must hold before a write, and the proof after it."""
