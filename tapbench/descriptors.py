"""The limit on open files. Each request under way takes two, and macOS starts a program with only 256."""

import contextlib
import functools
import sys
from collections.abc import Callable

_WANTED = (65536, 10240)  # macOS may refuse more than the second, whatever its hard limit says
_users_own: list[tuple[int, int]] = []

if sys.platform == "win32":

    def limit() -> int:
        return _WANTED[0]

    def raise_limit() -> None:
        """Do nothing, since Windows has no such limit on sockets."""

    def restorer() -> Callable[[], None] | None:
        return None

else:
    import resource

    def limit() -> int:
        soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return sys.maxsize if soft == resource.RLIM_INFINITY else soft

    def raise_limit() -> None:
        """Raise this process's soft limit towards its hard one."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        for wanted in _WANTED if hard == resource.RLIM_INFINITY else (min(each, hard) for each in _WANTED):
            if wanted > limit():
                with contextlib.suppress(ValueError, OSError):
                    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                    _users_own.append((soft, hard))

    def restorer() -> Callable[[], None] | None:
        """Return the `preexec_fn` that gives a new process the user's own limit. A high one breaks select()."""
        return functools.partial(resource.setrlimit, resource.RLIMIT_NOFILE, _users_own[0]) if _users_own else None
