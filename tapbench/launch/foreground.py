"""Runs the agent as if the shell had started it: the terminal, the signals and the exit status are its own.

At a terminal the agent stays in this process's group, so the keys and a resize reach it directly, exactly once. This
process only has to outlive them, and to stop when the agent stops, since it is the one that the shell watches. With no
terminal the agent gets a group of its own, and this process passes every signal on, which again makes it once.
"""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import FrameType

from tapbench.errors import TapbenchError
from tapbench.files import reason


def _signals(*names: str) -> tuple[signal.Signals, ...]:
    return tuple(getattr(signal, name) for name in names if hasattr(signal, name))


_FROM_KEYS = _signals("SIGINT", "SIGQUIT", "SIGTSTP", "SIGBREAK")
_FROM_PROGRAMS = _signals("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


@dataclass(frozen=True, slots=True)
class Ending:
    status: int
    """As a shell gives it: 128 plus the number of the signal, if one ended the agent."""
    by_ctrl_c: bool = False


def run_in_foreground(
    arguments: Sequence[str], program: str, environment: Mapping[str, str], on_start: Callable[[int], None]
) -> Ending:
    """Run `program` to its end, and call `on_start` with its process id."""
    shares_group = _has_terminal()
    received: list[int] = []
    process: subprocess.Popen[bytes] | None = None

    def pass_on(number: int, _frame: FrameType | None = None) -> None:
        received.append(number)
        if process and process.returncode is None and not (shares_group and number in _FROM_KEYS):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                (os.kill if shares_group else os.killpg)(process.pid, number)

    with _handling(pass_on):
        try:
            # Descriptors that the shell passed, as for <(command), are the agent's. Python's own are not inherited.
            group = None if shares_group else 0
            process = subprocess.Popen(
                arguments, executable=program, env=environment, close_fds=False, process_group=group
            )
        except (OSError, ValueError) as error:
            cause = reason(error) if isinstance(error, OSError) else str(error)
            raise TapbenchError(f"cannot run {arguments[0]}: {cause}.") from None
        for early in list(received):
            pass_on(early)
        on_start(process.pid)
        code = _wait(process, shares_group)
    by_ctrl_c = shares_group and code == -signal.SIGINT and signal.SIGINT in received
    return Ending(code if code >= 0 else 128 - code, by_ctrl_c)


def exit_like(ending: Ending) -> None:
    """End this process as the agent ended. A shell leaves a loop or a script only if Ctrl-C killed its command."""
    if ending.by_ctrl_c:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    sys.exit(ending.status)


def _has_terminal() -> bool:
    if sys.platform == "win32":
        return True
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


@contextlib.contextmanager
def _handling(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Handle the signals, which the agent does not inherit. One that is ignored, as under nohup, stays so for both."""
    numbers = [number for number in (*_FROM_KEYS, *_FROM_PROGRAMS) if signal.getsignal(number) is not signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def _wait(process: subprocess.Popen[bytes], shares_group: bool) -> int:
    if sys.platform == "win32" or not shares_group:
        return process.wait()
    status = os.waitpid(process.pid, os.WUNTRACED)[1]
    while os.WIFSTOPPED(status):
        # A full-screen agent reads Ctrl-Z as a key, and then stops only itself.
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(os.WSTOPSIG(status))
        signal.signal(signal.SIGTSTP, handler)
        # `fg` continues the whole group. A second, late SIGCONT would undo the agent's next stop.
        changed, status = os.waitpid(process.pid, os.WUNTRACED | os.WCONTINUED | os.WNOHANG)
        if not changed:
            os.kill(process.pid, signal.SIGCONT)
        if not changed or os.WIFCONTINUED(status):
            status = os.waitpid(process.pid, os.WUNTRACED)[1]
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode
