"""Layers that hosts are built from."""
