"""Measurements of speed and quality, as ratios within one run."""
