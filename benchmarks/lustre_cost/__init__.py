"""What tracing costs Lustre, on the instruction clock."""
