"""Building a new generation, judging it, and giving it the alias."""
