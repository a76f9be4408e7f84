"""What is run: the DVC stages, the command line, settings and presets."""

import atexit
import gc

# Importing torch, or reading many predictions, makes a million lasting objects. Collecting among
# them as often as Python would, and again at the exit, takes a third of a short command.
gc.set_threshold(10_000)
atexit.register(gc.freeze)
