"""The one exception, and the one warning, for faults that the user can cure."""


class InputError(ValueError):
    """Bad data, options or files. The message names the cause and the cure; commands exit with 2."""


class ReadingWarning(UserWarning):
    """Part of the input was dropped or guessed in a way that may spoil the result."""
