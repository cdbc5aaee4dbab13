"""What the mitigations cost a workload that was recorded only with them. See docs/estimate.md."""
