"""One module or folder for each asset: raw, normalize, embed, index and graph."""
