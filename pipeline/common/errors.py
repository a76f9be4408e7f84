"""The error that bad data raises."""


class DataError(ValueError):
    """A fault in the user's data, with a message that names it."""

    user_facing = True
