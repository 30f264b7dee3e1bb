"""Every step from an arriving event to a searchable chunk, as plain functions."""
