"""Reads chat services through their APIs. Each kind is one module that implements `protocol.Chat`."""
