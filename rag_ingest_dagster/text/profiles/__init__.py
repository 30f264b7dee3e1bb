"""Generated summaries of a document, indexed beside its own text."""
