"""From a source to its parts: shards of instances, sidecars and rejects."""
