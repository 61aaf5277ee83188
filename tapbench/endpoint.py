"""A server's base URL, checked once, and how a request's path is joined to it."""

import re
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from tapbench.errors import UsageError

DEFAULT_UPSTREAMS = ("http://127.0.0.1:8080", "http://127.0.0.1:9931")
"""llama-server's old default port and its new one. Where no server is named, the first that listens is used."""
NAME = re.compile(r"\w[\w.:@+-]*")
# A client whose base URL lacks /v1 sends these bare. Other bare paths, such as /props, belong to the server's root.
_UNDER_V1 = re.compile(r"/(chat/completions|completions|embeddings|messages|models|responses)(/|$)")


@dataclass(frozen=True, slots=True)
class Endpoint:
    scheme: str
    authority: str
    prefix: str
    """The URL's own path, without a trailing /v1."""
    has_v1: bool

    @classmethod
    def parse(cls, url: str) -> "Endpoint":
        if re.match(r"([^/]*//)?[^/]*@|.*[?#]", url):
            raise UsageError(
                "a server's URL cannot hold a password or a query. "
                "Let the client send its key, or set api_key_env in tapbench.toml."
            )
        try:
            parts = urlsplit(url.strip())
            if parts.scheme not in ("http", "https"):
                raise ValueError("it must start with http:// or https://")
            if not parts.hostname or re.search(r"[^\w.:%-]", parts.hostname):
                raise ValueError("it has no valid host")
            if parts.port == 0:
                raise ValueError("port 0 cannot be reached")
            authority = parts.netloc.encode("idna").decode()
        except ValueError as error:
            raise UsageError(f"bad URL {url!r}: {error}. An example is http://127.0.0.1:8080.") from None
        path = quote(parts.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
        return cls(parts.scheme, authority, path.removesuffix("/v1"), path.endswith("/v1"))

    @property
    def root(self) -> str:
        return f"{self.scheme}://{self.authority}{self.prefix}"

    def under_root(self, path: str) -> str:
        """Return a client's path as the server gets it, after `root`."""
        return f"/v1{path}" if self.has_v1 and _UNDER_V1.match(path) else path

    def path_for(self, path: str) -> str:
        return self.prefix + self.under_root(path)


def split_named(text: str) -> tuple[str | None, str]:
    """Split NAME=URL into its two halves. The name is None for a bare URL."""
    name, equals, url = text.partition("=")
    if not equals or "/" in name:
        return None, text
    if not NAME.fullmatch(name):
        raise UsageError(f"bad name {name!r}: use letters, digits, dots, dashes and underscores.")
    return name, url
