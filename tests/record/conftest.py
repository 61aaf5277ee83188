import pytest

from tapbench.store import fault_states, migrating
from tapbench.store.database import opened

OLD_TABLES = ("exchanges", "conversations", "tool_calls", "messages", "tool_lists", "pieces", "requests", "responses")


@pytest.fixture
def migrate(db, database, tmp_path, monkeypatch):
    """Copies what `db` holds into a database with the first release's tables, and returns the path of that."""

    def copy():
        folder, path = tmp_path / "migrations", tmp_path / "old.db"
        folder.mkdir()
        for file in sorted(migrating._MIGRATIONS.glob("*.sql"))[:6]:
            (folder / file.name).write_bytes(file.read_bytes())
        with monkeypatch.context() as patch:
            patch.setattr(migrating, "_MIGRATIONS", folder)
            patch.setattr(fault_states, "recount", lambda _: None)  # that release has no faults
            with opened(path, create=True) as old:
                old.execute("attach ? as new", (str(database),))
                for table in OLD_TABLES:
                    columns = ", ".join(row["name"] for row in old.execute(f"pragma main.table_info({table})"))
                    old.execute(f"insert into main.{table} select {columns} from new.{table}")
        return path

    return copy
