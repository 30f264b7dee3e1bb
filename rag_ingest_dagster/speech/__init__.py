"""Recordings to text: their sound, the models that hear it, and the passages that cite its times."""
