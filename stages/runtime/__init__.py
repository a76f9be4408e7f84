"""Runs a model on the machine: devices, processes and loaders."""
