"""The stock readers. Each module has `read(path, job)`, and is imported only when a file needs it."""
