"""Which rows each kind of sink wants."""
