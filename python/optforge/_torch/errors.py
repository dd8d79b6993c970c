"""The error that a worker reports without a traceback."""


class InputError(Exception):
    """The request cannot be used. The message names the cause and the fix."""
