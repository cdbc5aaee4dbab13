"""The pages' charts."""
