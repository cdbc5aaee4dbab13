"""What a collector streams, the spool that holds it, and its packing into a recording."""
