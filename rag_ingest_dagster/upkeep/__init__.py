"""Audit, erase, rebuild and housekeeping."""
