"""Each command's HTML page."""
