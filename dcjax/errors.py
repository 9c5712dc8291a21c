"""The error for faults that the user can fix."""


class InputError(ValueError):
    """A bad file, folder, array or setting. The command line prints it without a traceback."""
