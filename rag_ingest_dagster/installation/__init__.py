"""One installation: the stores and models that its settings name, and what its user has put in their place."""
