"""Who a caller is, when it is a person and not one of our tokens."""
