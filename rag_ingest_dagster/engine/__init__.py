"""How marks are worked off: leases, batches, and the one loop."""
