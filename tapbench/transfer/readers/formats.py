"""Tells a file's format by its content, and reads the calls in it one at a time."""

import re
from collections.abc import Callable, Iterator
from typing import IO, Literal

import ijson

from tapbench.errors import UsageError
from tapbench.output.commands import pasteable
from tapbench.transfer import format
from tapbench.transfer.readers import bare_body, cassette, har, yaml_entries
from tapbench.transfer.readers.call import Call
from tapbench.wire.model import Json

Format = Literal["export", "log.entries", "interactions", "http_interactions", "yaml", "body"]
"""A recording in JSON is named by the path to its entries."""

_CASSETTE_KEYS = ("interactions", "http_interactions")
_YAML_CASSETTE = re.compile(rb"""(\A|[\r\n])["']?(http_)?interactions["']? *:""")
_MITMPROXY_FLOWS = re.compile(rb"\d+:\d+:[a-z_]+;")
_FLOWS_TO_HAR = "Convert it with `mitmdump --no-server -r FILE --set hardump=out.har`, and import that."
_EMBED_BODIES = 'Record it again with the content embedded: in Playwright, set the HAR\'s content to "embed".'
_METHOD = re.compile(r"\s*[A-Za-z_-]*\s*")
_HEAD_BYTES = 64 * 1024
# The top-level keys by which Claude Code, Codex, Gemini CLI, Qwen Code, Hermes, opencode and pi mark their logs.
_SESSION_KEYS = {"sessionId", "parentUuid", "leafUuid", "payload", "session_start", "info", "cwd"}
_FORMATS = "an export, a HAR file, a cassette of vcrpy, Ruby VCR or go-vcr, or a request's body"


class NoRequests(UsageError):
    """A file holds nothing to import. In a folder it is passed over."""

    def __init__(self, name: str, why: str, advice: str | None = None) -> None:
        advice = advice or f"To record an agent's requests, run it with `{pasteable('launch')}`."
        super().__init__(f"{name} {why}. {advice}")
        self.why = why


def format_of(file: IO[bytes], name: str) -> Format:
    """Return a file's format, or raise NoRequests. The file is left at its start."""
    try:
        head = file.read(_HEAD_BYTES)
        file.seek(0)
        if head.lstrip().startswith(b"{") or head.isspace():
            return _json_format(file, name)
        if head.startswith((b"PK\x03\x04", b"\x1f\x8b")):
            raise NoRequests(name, "is compressed", "Unpack it, and import what it holds.")
        if _MITMPROXY_FLOWS.match(head):
            raise NoRequests(name, "holds mitmproxy's own flows", _FLOWS_TO_HAR)
        if _YAML_CASSETTE.search(head):
            return "yaml"
        why = f'is not {_FORMATS}: it neither starts with "{{" nor lists "interactions"'
        raise NoRequests(name, why if head else "is empty")
    finally:
        file.seek(0)


def _json_format(file: IO[bytes], name: str) -> Format:
    keys: set[str] = set()
    try:
        for path, event, value in ijson.parse(file, multiple_values=True):
            if event == "start_array" and path in ("log.entries", *_CASSETTE_KEYS):
                return path  # type: ignore[no-any-return]
            if path == "type" and value in ("header", *format.ROWS):
                return "export"
            if not path and event == "map_key":
                keys.add(value)
            elif not path and event == "end_map":
                break
    except (ijson.JSONError, UnicodeDecodeError) as error:
        raise NoRequests(name, f"cannot be read: {_not_json(error)}", "Correct it, or save it again.") from None
    if keys & _SESSION_KEYS or ("type" in keys and keys & {"messageId", "timestamp"}):
        raise NoRequests(name, "is an agent's own session log, which lacks the system prompt and tools that it sent")
    if "messages" in keys or {"model", "input"} <= keys:
        return "body"
    raise NoRequests(name, f"is not {_FORMATS}")


def calls(file: IO[bytes], name: str, found: Format) -> Iterator[Call]:
    """Yield the calls of another tool's recording. Raise UsageError for the first entry that cannot be read."""
    if found == "body":
        try:
            yield bare_body.read(file.read())
        except ValueError as error:
            raise NoRequests(name, f"is not one request's body ({error})") from None
        return
    read: Callable[[Json], Call] = har.read if found == "log.entries" else cassette.read
    number = 1
    try:
        for entry in yaml_entries.items(file, _CASSETTE_KEYS) if found == "yaml" else _json_items(file, found):
            call = read(entry)
            if not _METHOD.fullmatch(call.method):  # it would be left out as no call to a model, and nobody told why
                raise ValueError(f"{call.method[:20]!r} is not an HTTP method")
            yield call
            number += 1
    except har.BodyElsewhere:
        raise NoRequests(name, "keeps its bodies in other files", _EMBED_BODIES) from None
    except (ValueError, TypeError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error).rstrip(".")
        raise UsageError(f"{name}, entry {number}: {cause}. Nothing was imported.") from None


def _json_items(file: IO[bytes], path: str) -> Iterator[Json]:
    try:
        yield from ijson.items(file, f"{path}.item", use_float=True, multiple_values=True)
    except (ijson.JSONError, UnicodeDecodeError) as error:
        raise ValueError(_not_json(error)) from None


def _not_json(error: Exception) -> str:
    """Give the first line of the parser's message. The others quote the file, which may hold a key."""
    said = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
    cause = said.partition("\n")[0].rstrip(".")
    return "the file is cut short" if "premature EOF" in cause else f"this is not JSON ({cause})"
