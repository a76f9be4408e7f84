"""What is run: the DVC stages, the command line, settings and presets."""

import atexit
import gc

# Every program here builds a million lasting objects, by importing torch or by reading lines.
# Collecting among them as often as Python would, and again at the exit, takes a third of its start.
gc.set_threshold(10_000)
atexit.register(gc.freeze)
