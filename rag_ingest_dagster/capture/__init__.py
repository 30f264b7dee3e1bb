"""From a source to a segment in the lake, and a mark in the ledger."""
