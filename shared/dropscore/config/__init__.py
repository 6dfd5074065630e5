"""The settings in dropscore.yaml, parsed once."""
