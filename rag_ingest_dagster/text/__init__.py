"""From bytes to chunks."""
