"""The exception for a user's mistake. Any other exception is a fault in Braze or in a plug-in."""


class BrazeError(Exception):
    """Bad input: a file, a model, an option or an array. The message names the cause."""
