"""The errors that reach a user. Each says what happened, to what, and what to do, in one line."""


class TapbenchError(Exception):
    """A failure that is shown without a traceback. The command exits 1."""


class UsageError(TapbenchError):
    """A flag, setting or input file that cannot be right. The command exits 2."""


class NotFound(TapbenchError):
    """The database has no such row."""
