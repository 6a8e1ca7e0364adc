"""The exception for a user's mistake. Any other exception is a fault in Braze or in a plug-in."""


class BrazeError(Exception):
    """Bad input: a file, a model, an option or an array. The message names the cause."""


class OpenSizeError(BrazeError):
    """Something must be a number while compiling, but it depends on an open size.

    `braze.compile` then waits for a call's shapes. To anything else it is an error.
    """

    @property
    def obstacle(self) -> str:
        """The message without its advice."""
        return self.args[0]

    def __str__(self) -> str:
        return f"{self.args[0]}; give the inputs' shapes"
