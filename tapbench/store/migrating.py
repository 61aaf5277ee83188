"""Brings a database to this version's schema. Users read of it as an upgrade.

Migrations are the files in migrations/, applied in name order. Once released they are only ever appended. All that are
due run in one transaction, so a kill leaves the file as the release that wrote it can still open it.
"""

import contextlib
import itertools
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tapbench.errors import TapbenchError
from tapbench.output.text import duration
from tapbench.output.warning import warn

_MIGRATIONS = Path(__file__).with_name("migrations")
_APPLICATION_ID = int.from_bytes(b"tapb")
_MOST_IN_A_QUICK_ONE = 10_000
_LINE_EVERY_S = 3
_TRY_FOR_LOCK_MS = 100
_TRIES_BEFORE_A_LINE = 10
_TRIES_BETWEEN_LINES = 300
_one_thread = threading.Lock()


def due(db: sqlite3.Connection, path: Path) -> list[Path]:
    """List the migrations that the database lacks. Refuse another program's database, and a newer release's."""
    [(application, version, tables)] = db.execute(
        "select application_id, user_version, (select count(*) from sqlite_master) "
        "from pragma_application_id, pragma_user_version"
    )
    if tables and application != _APPLICATION_ID:
        raise TapbenchError(f"{path} is not a tapbench database, so it was left alone. Give another with --db.")
    applied = {name for (name,) in db.execute("select name from _sqlite_migrations")} if tables else set()
    files = sorted(_MIGRATIONS.glob("*.sql"))
    if version > len(files) or applied - {file.stem for file in files}:
        raise TapbenchError(
            f"{path} was written by a newer tapbench, so it was left alone. Upgrade tapbench to open it."
        )
    return [file for file in files if file.stem not in applied]


def would_take_long(db: sqlite3.Connection, path: Path) -> bool:
    """Return whether migrations are due on so many exchanges that traffic should not wait for them."""
    if not (due(db, path) and _has_table(db, "exchanges")):
        return False
    return bool(db.execute("select 1 from exchanges limit 1 offset ?", (_MOST_IN_A_QUICK_ONE,)).fetchone())


def migrate(db: sqlite3.Connection, path: Path) -> None:
    """Apply the migrations that are due, or wait while another process does. Both show on standard error."""
    if not due(db, path):
        return
    use_wal(db)
    with _one_thread, db:
        _lock(db, path)
        if not (files := due(db, path)):
            return
        with _showing_progress(path, len(files) + 1, quiet=not _has_table(db, "exchanges")) as next_step:
            _apply(db, files, next_step)
            db.commit()


def use_wal(db: sqlite3.Connection) -> None:
    """Switch to WAL mode. SQLite does not wait for this lock, so retry if another process is creating the file too."""
    for tries_left in range(100, -1, -1):
        try:
            db.execute("pragma journal_mode = wal")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not tries_left:
                raise
            time.sleep(0.02)


def _lock(db: sqlite3.Connection, path: Path) -> None:
    """Begin a write transaction, however long another writer takes. Each try is short, so that Ctrl-C works."""
    [(usual_ms,)] = db.execute("pragma busy_timeout")
    db.execute(f"pragma busy_timeout = {_TRY_FOR_LOCK_MS}")
    for tries in itertools.count(1):
        try:
            db.execute("begin immediate")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
        if not due(db, path):  # the writer is by now an ordinary one, such as the recorder
            break
        if tries % _TRIES_BETWEEN_LINES == _TRIES_BEFORE_A_LINE:
            warn(f"waiting for another process, which is upgrading {path} or writing to it.")
    db.execute(f"pragma busy_timeout = {usual_ms}")


def _apply(db: sqlite3.Connection, files: Sequence[Path], next_step: Callable[[], None]) -> None:
    import sqlite_utils  # slow to import, and seldom needed

    from tapbench.store import fault_states

    def run(file: Path) -> None:
        _run_script(db, file)
        next_step()

    migrations = sqlite_utils.Migrations("tapbench")
    for file in files:
        # A savepoint for each would copy every page that it changes to a temporary file.
        migrations(name=file.stem, transactional=False)(lambda _, file=file: run(file))
    migrations.apply(sqlite_utils.Database(db, execute_plugins=False, recursive_triggers=False))
    if _has_table(db, "faults"):
        fault_states.recount(db)  # the rules, which SQL cannot ask, say which of the older faults are gone
    [(applied,)] = db.execute("select count(*) from _sqlite_migrations")
    db.execute(f"pragma application_id = {_APPLICATION_ID}")
    db.execute(f"pragma user_version = {applied}")


def _run_script(db: sqlite3.Connection, file: Path) -> None:
    """Run a file one statement at a time, since `executescript` would commit the open transaction."""
    statement = ""
    for line in file.read_text(encoding="utf-8").splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""
    db.execute(statement)  # a last one without its semicolon


def _has_table(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute("select 1 from sqlite_master where name = ?", (name,)).fetchone())


@contextlib.contextmanager
def _showing_progress(path: Path, steps: int, *, quiet: bool) -> Iterator[Callable[[], None]]:
    """Yield a function to call as each step ends. A thread prints the lines, since one statement can take seconds.

    They are lines and not a bar, because under `serve` other processes print to the same terminal.
    """
    if quiet:
        yield lambda: None
        return
    started, step, ended = time.monotonic(), 1, threading.Event()

    def next_step() -> None:
        nonlocal step
        step += 1

    def elapsed() -> str:
        return duration((time.monotonic() - started) * 1000)

    def report() -> None:
        while not ended.wait(_LINE_EVERY_S):
            warn(f"upgrading the database: step {step} of {steps}, {elapsed()} so far.")

    warn(f"upgrading {path} for this release. It is done once, and stopping it loses nothing.")
    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield next_step
    finally:
        ended.set()
        reporter.join()
    warn(f"upgraded the database in {elapsed()}.")
