"""The stock readers. Each has `read(path, job)` or `read_text(text)`, and is imported only when a file needs it."""
