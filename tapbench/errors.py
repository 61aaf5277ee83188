"""The errors that reach a user. Each says what happened, to what, and what to do, in one line."""


class TapbenchError(Exception):
    """A failure that is shown without a traceback. The command exits 1."""


class UsageError(TapbenchError):
    """A flag, setting or input file that cannot be right. The command exits 2."""


class MissingExtra(TapbenchError):
    """An optional dependency is not installed. The advice has --force, without which pipx would change nothing."""

    def __init__(self, need: str, extra: str) -> None:
        spec = f"'.[{extra}]'"
        super().__init__(f"{need}. In a clone, run: pipx install --force {spec}, or in a venv: pip install {spec}")


class NotFound(TapbenchError):
    """The database has no such row."""
