"""Fits the weights of the ranking."""
