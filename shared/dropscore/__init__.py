"""Batch scoring: every row comes back once, with its own score or the reason it has none."""
