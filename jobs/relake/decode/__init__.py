"""From a record's bytes to an event, or to quarantine."""
