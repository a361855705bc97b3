"""The one exception, and the warnings, for faults that the user can cure."""


class InputError(ValueError):
    """Bad data, options or files. The message names the cause and the cure; commands exit with 2."""


class ReadingWarning(UserWarning):
    """Part of the input was dropped or guessed in a way that may spoil the result."""


class FitWarning(UserWarning):
    """A model left an option, or part of the graph's structure, unused."""
