"""Follows the advice of `kptiprof diff`, and holds each gain to its interval."""
