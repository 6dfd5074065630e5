"""Preparing and publishing a file, beside scripts that do the same work."""
