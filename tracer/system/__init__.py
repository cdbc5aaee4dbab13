"""This machine: its state, its privileges, and the processes that kptiprof starts on it."""
