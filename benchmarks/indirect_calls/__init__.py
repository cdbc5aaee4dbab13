"""Checks the ranking of indirect calls, and the gain that is predicted for converting one."""
