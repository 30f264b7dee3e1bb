"""Prepares a model for the cache. This runs in a child process, once for a model, and may import torch."""
