"""What stands behind the ports: a laptop, or Google Cloud."""
