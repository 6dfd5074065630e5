"""BigQuery tables as sources and as outputs. Their rows stay in BigQuery."""
