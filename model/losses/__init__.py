"""Loss terms. Each module here is one, with its weight under `loss.NAME`; see `objective.py`."""
