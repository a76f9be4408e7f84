"""Gathers the pictures that the index names."""
