"""What people are shown. Nothing here changes a document."""
