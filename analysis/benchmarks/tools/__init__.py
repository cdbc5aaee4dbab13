"""A reader for each benchmark. Any `Reader` in a module here is found by itself."""
