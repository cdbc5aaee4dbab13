"""`kptiprof trend`: many runs, by date or by node count. See docs/trend.md."""
