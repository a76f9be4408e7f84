"""Reads and checks params.yaml."""
