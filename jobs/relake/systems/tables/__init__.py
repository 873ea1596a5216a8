"""Delta tables, through delta-spark or delta-rs."""
