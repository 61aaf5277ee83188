"""The certificates that tapbench trusts, and what is wrong with the variables that name them."""

import functools
import os
import re
import ssl
from collections.abc import Iterable
from pathlib import Path

from tapbench.errors import UsageError
from tapbench.files import reason

_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "SSLKEYLOGFILE")
_HASHED_NAME = re.compile(r"[0-9a-f]{8}\.\d+")  # the only names under which OpenSSL looks in a folder


def check_certificates(urls: Iterable[str | None]) -> None:
    """Raise UsageError if one of the URLs needs certificates, and they cannot be loaded."""
    if any(url and url.strip().lower().startswith("https:") for url in urls):
        tls_context()


def tls_context() -> ssl.SSLContext:
    """Return the context for every https connection. Its files are read once, so they may go away later."""
    return _context_for(*(os.environ.get(name, "") for name in _VARIABLES))


@functools.cache
def _context_for(file: str, folders: str, key_log: str) -> ssl.SSLContext:
    import httpx  # slow to import

    if file:
        check_certificate_file("SSL_CERT_FILE", file)
    elif folders:
        _check_folders(folders)
    try:
        context = httpx.create_ssl_context()
    except OSError as error:
        if key_log and error.filename == key_log:
            raise _wrong("SSLKEYLOGFILE", key_log, f"cannot be written: {reason(error)}") from None
        raise
    context.set_alpn_protocols(["http/1.1"])
    return context


def check_certificate_file(variable: str, file: str) -> None:
    """Raise UsageError unless the file, which this variable names, holds certificates."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(file)
    except ssl.SSLError:
        raise _wrong(variable, file, "holds no valid PEM certificate (-----BEGIN CERTIFICATE-----)") from None
    except OSError as error:
        raise _wrong(variable, file, f"cannot be read: {reason(error)}") from None


def _check_folders(folders: str) -> None:
    """Raise UsageError unless one of the folders has a certificate. OpenSSL passes over the others in silence."""
    problem = "holds no certificate under its hashed name, which `openssl rehash` gives it"
    for folder in filter(None, folders.split(os.pathsep)):
        try:
            if any(_HASHED_NAME.fullmatch(path.name) for path in Path(folder).iterdir()):
                return
        except OSError as error:
            problem = f"cannot be read: {reason(error)}" if folder == folders else problem
    raise _wrong("SSL_CERT_DIR", folders, problem)


def _wrong(variable: str, value: str, problem: str) -> UsageError:
    return UsageError(f"${variable} names {value}, which {problem}. Correct it, or unset it.")
