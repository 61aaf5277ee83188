"""Tells a measured time from the stand-in that an exchange gets when its imported file has no start."""

from tapbench.wire.exchange import UNDATED


def is_stand_in(column: str) -> str:
    """Build the SQL test for a copy of an exchange's start, such as a session's. The column needs its table's name."""
    return f"""exists (select 1 from exchanges filed indexed by exchanges_by_time
                       where filed.started_at = {column} and filed.writer = '{UNDATED}')"""
