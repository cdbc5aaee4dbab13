"""The sentences: verdicts, notes and warnings."""
