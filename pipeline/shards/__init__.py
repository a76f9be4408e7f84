"""Writing and reading shards."""
