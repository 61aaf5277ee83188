"""A model server on a real socket, whose answers a test scripts."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Seen:
    method: str
    path: str
    headers: list
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    def header(self, name):
        return next((value for key, value in self.headers if key.lower() == name), None)


@dataclass
class Scripted:
    """`chunks` may be a generator, which can wait between them. With `cut`, the connection is dropped at the end."""

    chunks: object = ()
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "application/json"})
    cut: bool = False


def json_reply(value, status=200, **headers):
    named = {name.replace("_", "-"): text for name, text in headers.items()}
    return Scripted([json.dumps(value).encode()], status, {"Content-Type": "application/json", **named})


def call(name, arguments=None, id=None):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return {"id": id or f"call_{name}", "type": "function", "function": {"name": name, "arguments": text}}


def tool(name, **properties):
    parameters = {"type": "object", "properties": {key: {"type": kind} for key, kind in properties.items()}}
    return {"type": "function", "function": {"name": name, "description": f"Does {name}.", "parameters": parameters}}


def chat_reply(content=None, calls=(), *, stream=False, model="scripted", usage=None):
    """A chat completion. `usage` is (prompt tokens, completion tokens)."""
    finish = "tool_calls" if calls else "stop"
    message = {"role": "assistant", "content": content} | ({"tool_calls": list(calls)} if calls else {})
    counts = {"usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}} if usage else {}
    if not stream:
        return json_reply(
            {"model": model, "choices": [{"index": 0, "message": message, "finish_reason": finish}]} | counts
        )
    if calls:
        message["tool_calls"] = [{"index": at, **made} for at, made in enumerate(calls)]
    events = [
        {"model": model, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"model": model, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]} | counts,
    ]
    chunks = [f"data: {json.dumps(event)}\n\n".encode() for event in events]
    return Scripted([*chunks, b"data: [DONE]\n\n"], headers={"Content-Type": "text/event-stream"})


class Upstream(ThreadingHTTPServer):
    """`answer` takes a Seen and returns a Scripted. It gets what `seen` keeps: all requests but tapbench's probes.

    `probes` maps a probe's path to such a function; the other probes get 404.
    """

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, answer=None, *, probes=None, tls=None, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.answer = answer or (lambda seen: chat_reply("hello"))
        self.probes = probes or {}
        self.seen = []
        self.probed = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients that leave are part of many tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._answer
        raise AttributeError(name)

    def _body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while part := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += part
        return body

    def _probe_path(self, seen):
        path = seen.path.split("?")[0]
        is_probe = (seen.header("user-agent"), seen.header("connection")) == ("tapbench", "close")
        named = (each for each in self.server.probes if path.endswith(each))
        return next(named, path) if is_probe else None

    def _answer(self):
        seen = Seen(self.command, self.requestline.split()[1], self.headers.items(), self._body())
        probe = self._probe_path(seen)
        (self.server.probed if probe else self.server.seen).append(seen)
        answer = self.server.probes.get(probe, lambda _: json_reply({}, 404)) if probe else self.server.answer
        scripted = answer(seen)
        chunked = "Content-Length" not in scripted.headers and self.command != "HEAD"
        self.send_response_only(scripted.status)
        for pair in (scripted.headers | ({"Transfer-Encoding": "chunked"} if chunked else {})).items():
            self.send_header(*pair)
        self.end_headers()
        for chunk in filter(None, scripted.chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk) if chunked else chunk)
        if scripted.cut:
            self.close_connection = True
        elif chunked:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
