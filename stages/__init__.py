"""What is run: the DVC stages, the command line, settings and presets."""
