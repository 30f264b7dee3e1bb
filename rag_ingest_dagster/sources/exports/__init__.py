"""Reads the exports of chat products. Each reader gives the same records, and `events` makes events of those."""
