"""Runs a workload, or watches a machine, and saves what the tracers saw."""
