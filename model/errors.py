"""The error that a bad model, setting or input raises."""


class ModelError(ValueError):
    """A fault in what the user gave the model, with a message that names it."""

    user_facing = True
