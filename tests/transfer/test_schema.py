"""A new table or column must be given its place in export and in removal."""

from tapbench.store import removal
from tapbench.transfer import format

CARRIED = {
    "runs": "run",
    "contenders": "contender",
    "tasks": "task",
    "trials": "trial",
    "votes": "vote",
    "scores": "score",
    "reveals": "reveal",
    "gaps": "gap",
    "probes": "probe",
    "snapshots": "snapshot",
}
BYTES = {"exchanges", "requests", "responses", "pieces", "conversations", "sessions"}
DERIVED = {"cache_misses", "tool_calls", "messages", "tool_lists", "thread_marks", "findings", "search_parts"}
FAULTS = {"faults", "clean_chances", "imported_exchanges"}  # derived, but for the states that exchanges carry
LOCAL = {"counters", "bookmarks", "telegram_updates", "_sqlite_migrations", "sqlite_sequence"}
WITHOUT_TRAFFIC = LOCAL | {"gaps"}
# A trigger marks a fault, and `recount` deletes it.
CLEARED_BY_TRIGGERS = {"search_parts", "search_uses", "viewings", "faults"}
LOCAL_COLUMNS = {"id", "imported", "run_id", "trial_id", "trial_a", "trial_b", "exchange_id", "source_exchange_id"}


def tables(db, kind):
    return {row["name"] for row in db.execute("pragma main.table_list") if row["type"] == kind} - {"sqlite_schema"}


def test_export_accounts_for_every_table(db):
    assert tables(db, "table") == CARRIED.keys() | BYTES | DERIVED | FAULTS | LOCAL | {"viewings", "search_uses"}


def test_export_carries_every_column_that_cannot_be_derived(db):
    for table, kind in CARRIED.items():
        columns = {row["name"] for row in db.execute(f"pragma table_info({table})")}
        assert columns - LOCAL_COLUMNS - {"snapshot_id"} <= (format.ROWS | format.PARTS)[kind].keys(), table


def test_removal_accounts_for_every_table_and_search_index(db):
    assert tables(db, "table") == removal.DELETIONS.keys() | WITHOUT_TRAFFIC | CLEARED_BY_TRIGGERS
    assert tables(db, "virtual") == set(removal.SEARCH_INDEXES)
