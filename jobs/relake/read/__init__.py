"""From a range as typed to fixed offsets, and from those to records."""
