"""All Dagster code."""
