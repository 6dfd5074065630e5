"""The dropscore command."""
