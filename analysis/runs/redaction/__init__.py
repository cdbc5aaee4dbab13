"""Copies of recordings without host names, user names, paths and arguments. See docs/sharing.md.

Text is kept only where it is known to be harmless, so a field that is new stays out by itself.
"""
