"""Reads a sweep: whether each state took effect, and what it cost. See docs/sweep.md."""
