"""Mappings, which turn a user's own events into documents."""
