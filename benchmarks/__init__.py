"""Measurements of dropscore. Run them with `python -m benchmarks`."""
