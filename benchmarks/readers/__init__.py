"""How each reader's time and memory grow with its input, and how it meets its limit."""
