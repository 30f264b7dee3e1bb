"""The second step: folds events into documents, reads files, and cuts text into passages."""
