"""Where events and files come from."""
