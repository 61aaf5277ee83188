"""docs/schema.md, from the meanings in schema.toml and the types in a real database.

Listing a column makes it public for good, so each column of a listed table is either explained or called internal.
"""

import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from reference.markdown import table
from tapbench.store.database import Db, opened


def page() -> str:
    source = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as folder, opened(Path(folder, "new.db"), create=True) as db:
        sections = [part for name, entry in source["tables"].items() for part in section(db, name, entry)]
    return "\n\n".join(part.strip() for part in (source["opening"], *sections) if part)


def section(db: Db, name: str, entry: Mapping[str, Any]) -> Iterator[str]:
    types = {column: kind.lower() for column, kind in db.execute("select name, type from pragma_table_info(?)", [name])}
    listed = [*" ".join(entry["columns"]).split(), *entry.get("internal", "").split()]
    if differing := sorted(types.keys() ^ set(listed)):
        raise ValueError(f"reference/schema.toml and the database differ on {name}: {', '.join(differing)}")
    types |= entry.get("types", {})
    rows = []
    for group, meaning in entry["columns"].items():
        kinds = [types[column] for column in group.split()]
        names = ", ".join(f"`{column}`" for column in group.split())
        rows.append((names, kinds[0] if len(set(kinds)) == 1 else ", ".join(kinds), meaning))
    yield from (f"## {name}", entry.get("about", ""), table(("column", "type", "meaning"), rows))
