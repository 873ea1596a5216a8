"""Replay a bounded range of Kafka into Delta tables, and prove the result."""
