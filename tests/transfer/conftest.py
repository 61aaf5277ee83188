import io
import json

import pytest

from tapbench.store.selection import Selection
from tapbench.transfer.exporting import export


@pytest.fixture
def exported(database):
    """The rows of an export."""

    def rows(form="jsonl", source=database, scrubbed=False, **filters):
        out = io.BytesIO()
        export(source, Selection(**filters), out, form, scrubbed=scrubbed)
        return [json.loads(line) for line in out.getvalue().decode().splitlines()]

    return rows
