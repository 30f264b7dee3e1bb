"""Brings the indexes to match the ledger: the five steps, and the generations that they fill."""
