"""Sums the nodes of a large cluster that have the same roles, as they are packed."""
