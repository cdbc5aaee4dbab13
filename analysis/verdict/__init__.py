"""What changed, where the time went and what took it, as data."""
