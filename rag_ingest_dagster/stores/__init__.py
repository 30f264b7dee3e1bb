"""The lake, the ledger, and the two indexes that are brought to match them."""
