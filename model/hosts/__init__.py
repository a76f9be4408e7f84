"""Grounding networks. Each module here is one value of `model.host`."""
