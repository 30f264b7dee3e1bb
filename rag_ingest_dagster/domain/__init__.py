"""The product's own words. Imports nothing else of ours."""
