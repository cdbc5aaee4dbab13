"""Call stacks: their names, buckets and layers, and the samples that fell in them."""
