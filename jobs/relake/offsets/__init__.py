"""Seeing and moving a consumer group's position."""
