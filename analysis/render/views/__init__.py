"""What each command shows, as blocks."""
