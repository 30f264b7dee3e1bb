"""Turns what a chat service shows into ordinary events, by its live stream, a catch-up and a comparison."""
