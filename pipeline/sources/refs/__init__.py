"""Fetches or generates the annotations."""
