"""Splits runs into their benchmark's phases. See docs/phases.md."""
