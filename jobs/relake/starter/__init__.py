"""`relake init`: from a sample of a topic to a job file."""
