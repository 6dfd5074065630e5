"""Sizing, prices and retry policy: rules with no I/O."""
