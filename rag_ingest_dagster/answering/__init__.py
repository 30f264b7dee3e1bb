"""Answers a question from what its asker may read: through a language model, or else by quoting."""
