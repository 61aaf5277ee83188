"""Reports a failure in one line, with exit status 2 for wrong usage and 1 for the rest."""

import contextlib
import errno
import re
import sys
from collections.abc import Iterator

import click

from tapbench.errors import TapbenchError, UsageError
from tapbench.files import reason
from tapbench.output.text import safe, with_full_stop


class _Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(safe(message))
        self.exit_code = exit_code  # type: ignore[misc]


@contextlib.contextmanager
def report_errors(context: click.Context) -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        message = " ".join(error.format_message().split())
        command = f"tapbench {context.invoked_subcommand or ''}".strip()
        raise _Failure(f"{with_full_stop(message)} See `{command} --help`.", 2) from None
    except TapbenchError as error:
        raise _Failure(str(error), 2 if isinstance(error, UsageError) else 1) from None
    except Exception as error:
        if failure := _environment_failure(error):
            raise failure from None
        raise


def _environment_failure(error: Exception) -> _Failure | None:
    """Describe an error of the machine or the command line. Return None for a bug, which keeps its traceback."""
    import sqlite3

    if isinstance(error, sqlite3.DatabaseError):
        busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        advice = " Another program is writing to it, such as an import or a prune. Try again later." if busy else ""
        return _Failure(f"the database failed: {error}.{advice}")
    if isinstance(error, OSError) and error.errno not in (None, errno.EPIPE):  # click ends quietly on a closed pipe
        return _Failure(f"cannot use {error.filename}: {reason(error)}." if error.filename else f"{reason(error)}.")
    # Python keeps the bytes of an argument that the locale cannot read as these surrogates.
    if isinstance(error, UnicodeEncodeError) and any(re.search("[\udc80-\udcff]", word) for word in sys.argv):
        return _Failure("an argument is not UTF-8 text. Check your terminal's encoding.", 2)
    return None
