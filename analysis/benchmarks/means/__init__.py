"""Reads the tables of means, deviations and counts that `diff --summary` compares."""
