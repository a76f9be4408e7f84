"""The error that a bad model, setting or input raises."""


class ModelError(ValueError):
    """A fault in what the user gave the model, with a message that names it."""

    user_facing = True


def first_line(error: Exception) -> str:
    """A library's reason, without the pages of advice that follow it."""
    return str(error).strip().partition("\n")[0]
