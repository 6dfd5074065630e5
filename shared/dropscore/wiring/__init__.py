"""Puts the adapters behind the ports: once for a laptop, once for Google Cloud."""
