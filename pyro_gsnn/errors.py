"""The one exception for faults that the user can cure."""


class InputError(ValueError):
    """Bad data, options or files. The message names the cause and the cure; commands exit with 2."""
