"""A request as a command for a POSIX shell. Keys were never stored, so the command takes one from $API_KEY."""

import base64
import shlex
from urllib.parse import quote

from tapbench.endpoint import Endpoint
from tapbench.output.text import safe
from tapbench.record.redact import MASK, is_hidden
from tapbench.wire.exchange import Sent

_SET_BY_CURL = frozenset({"host", "content-length", "connection", "transfer-encoding", "accept-encoding", "expect"})
KEY_HEADERS = {"authorization": "Bearer $API_KEY", "x-api-key": "$API_KEY", "api-key": "$API_KEY"}


def curl_for(sent: Sent) -> str:
    """Write the command, under a line that says what was masked. That is no comment, which zsh refuses when pasted."""
    keys = [name for name, _ in sent.headers if name in KEY_HEADERS]
    left_out = [name for name, value in sent.headers if name not in KEY_HEADERS and is_hidden(value)]
    notes = [f"{quote(name)} (set $API_KEY)" for name in keys] + [f"{quote(name)} (left out)" for name in left_out]
    if MASK in sent.query:
        notes.append(f"a part of the URL (replace {MASK})")
    remarks = [f"Masked when recorded: {', '.join(dict.fromkeys(notes))}."] if notes else []
    if sent.not_kept:
        remarks.append(safe(f"Set $BODY_FILE to a file that holds the body: {sent.not_kept}."))
    return "".join(f": {shlex.quote(remark)}\n" for remark in remarks) + _command(sent)


def _command(sent: Sent) -> str:
    """Write the command. The body is piped from printf, a built-in, since an argument is limited to 128 KB."""
    endpoint = Endpoint.parse(sent.upstream_url or "http://127.0.0.1:8080")
    url = endpoint.root + sent.path + (f"?{sent.query}" if sent.query else "")
    method, body = sent.method, sent.body
    words = [f"curl -sS -N -g {'-I' if method == 'HEAD' else '-X ' + shlex.quote(method)} {shlex.quote(url)}"]
    for name, value in sent.headers:
        if name in KEY_HEADERS:
            words.append(f'-H "{name}: {KEY_HEADERS[name]}"')
        elif name not in _SET_BY_CURL and not is_hidden(value) and _is_printable(value):
            words.append(f"-H {shlex.quote(f'{name}: {value}')}")
    if sent.not_kept:  # curl would add a file's name to a URL that ends in a slash, but not that of its standard input
        return " \\\n  ".join((*words, '-T - < "${BODY_FILE:?}"'))
    if not body:
        return " \\\n  ".join(words)
    text = body.decode(errors="replace")
    if not _is_printable(text):
        feed = f"printf %s {base64.b64encode(body).decode()} | base64 -d"
    else:
        feed = f"printf %s {shlex.quote(text)}"
    return f"{feed} |\n" + " \\\n  ".join((*words, "--data-binary @-"))


def _is_printable(text: str) -> bool:
    return safe(text) == text and "\ufffd" not in text
