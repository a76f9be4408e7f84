"""Small files that each set some of the keys in params.yaml."""
