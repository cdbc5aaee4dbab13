"""What lies beneath a client's wait: nodes, tiers, RPCs and helper threads."""
