"""Lets datasette-metadata.json describe a tapbench database whatever its file is called.

Datasette keys metadata by the file's name. Every Datasette in this environment loads this plugin, so it imports nothing
of tapbench, and does nothing unless the metadata has an entry named `tapbench` and the file is marked as ours.
It has a folder of its own, since from Python 3.12 Datasette serves any `static` and `templates` beside a plugin.
"""

from typing import Any
from weakref import WeakKeyDictionary

from datasette import hookimpl

_APPLICATION_ID = int.from_bytes(b"tapb")
_ENTRIES: WeakKeyDictionary[object, dict[str, Any]] = WeakKeyDictionary()


@hookimpl  # type: ignore[untyped-decorator]
async def startup(datasette: Any) -> None:
    described = datasette.metadata("databases") or {}
    if "tapbench" in described:
        _ENTRIES[datasette] = {
            name: described["tapbench"]
            for name, database in datasette.databases.items()
            if name not in described
            and (await database.execute("pragma application_id")).single_value() == _APPLICATION_ID
        }


@hookimpl  # type: ignore[untyped-decorator]
def get_metadata(datasette: object) -> dict[str, Any]:
    entries = _ENTRIES.get(datasette)
    return {"databases": entries} if entries else {}
