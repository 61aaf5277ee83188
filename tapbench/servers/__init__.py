"""The model servers that tapbench knows, one file each. A file here that defines `SERVER` is found by itself.

Nothing in this folder touches the network. To ask a server something, a file is handed an `Asker`.
"""

import functools
import importlib
import pkgutil
from collections.abc import Mapping

from tapbench.servers.base import Server

UNKNOWN = Server()
"""Stands for any server that has no file here. Its fixes are in general words."""


@functools.cache
def known_servers() -> Mapping[str, Server]:
    """Return every server and gateway by name, in the order in which they are asked about."""
    modules = (importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    servers: list[Server] = [module.SERVER for module in modules if hasattr(module, "SERVER")]
    return {server.name or "": server for server in sorted(servers, key=lambda server: server.asking_order)}


def server_named(name: str | None) -> Server:
    return known_servers().get(name or "", UNKNOWN)
