"""How marks are worked off: the worker, its hosts, its leases and its batches."""
