"""Finds the command line of a server on this machine, since no server reports its own."""

import contextlib
import re
from collections.abc import Sequence
from urllib.parse import urlsplit

import psutil

from tapbench.record.redact import MASK

_SECRET_OPTION = re.compile(r"(?i)(--?[\w-]*(?:key|token|secret|password)s?|-hft)(=.*)?", re.DOTALL)
_PROGRAM_WORDS = 3  # as in: python -m vllm.entrypoints...


def listening_command(url: str, server: str) -> list[str] | None:
    """Return the command of the named server that listens at a loopback URL. A tunnel's is not the server's."""
    address = urlsplit(url)
    if address.hostname not in ("127.0.0.1", "::1", "localhost"):
        return None
    for process in psutil.process_iter(["cmdline"]):
        command: list[str] = process.info["cmdline"] or []
        if _letters(server) in _letters(" ".join(command[:_PROGRAM_WORDS])):
            with contextlib.suppress(psutil.Error):
                listening = (each for each in process.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
                if any(each.laddr.port == address.port for each in listening):
                    return command
    return None


def without_keys(command: Sequence[str]) -> list[str]:
    """Mask the value of each option that is named like a key, whatever the value looks like."""
    words, is_secret = [], False
    for word in command:
        option = _SECRET_OPTION.fullmatch(word)
        if is_secret and not word.startswith("--"):
            words.append(MASK)
        else:
            words.append(f"{option[1]}={MASK}" if option and option[2] else word)
            is_secret = bool(option and not option[2])  # some take several keys
    return words


def _letters(text: str) -> str:
    return re.sub(r"[^a-z]", "", text.lower())
