"""What people are shown, and the rounds that keep the record of health. Nothing here changes a document."""
