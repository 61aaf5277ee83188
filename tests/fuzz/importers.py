"""Files for `import`. Each is refused with a message, or is stored so that it can be exported again.

The first byte of an input says whether the rest is the file itself, or a change to one value in which sample.
"""

import contextlib
import io
import json
from unittest import mock

import yaml

from tapbench.errors import TapbenchError
from tapbench.store.database import opened
from tapbench.store.selection import Selection
from tapbench.transfer import importing
from tapbench.transfer.exporting import export
from tests.fuzz.mutations import with_a_changed_value
from tests.support.recordings import fill
from tests.transfer.test_readers import FILES, TURNS

_AS_JSON = [json.loads(text) for text in (FILES["browser"], FILES["polly"], FILES["ruby-json"], TURNS[1][0])]
_AS_YAML = [yaml.safe_load(FILES[name]) for name in ("vcrpy", "vcrpy-parsed", "go")]


def _exported(database):
    out = io.BytesIO()
    export(database, Selection(), out, "jsonl", scrubbed=False)
    return out.getvalue()


@contextlib.contextmanager
def harness(folder):
    with opened(folder / "sample.db", create=True) as sample:
        fill(sample)
    whole = _exported(folder / "sample.db")
    lines = [json.loads(line) for line in whole.splitlines()]
    samples = [
        *((each, json.dumps) for each in _AS_JSON),
        *((each, yaml.safe_dump) for each in _AS_YAML),
        *[(lines, lambda rows: "\n".join(map(json.dumps, rows)) if isinstance(rows, list) else "")] * 3,
    ]

    def check(data):
        mode, rest = sum(data[:1]) % (2 * len(samples)), data[1:]
        if mode < len(samples):
            value, dump = samples[mode]
            rest = dump(with_a_changed_value(value, rest)).encode()
        (folder / "input").write_bytes(rest)
        try:
            with contextlib.suppress(TapbenchError):
                importing.import_file(folder / "tap.db", folder / "input")
            if db.execute("select 1 from exchanges").fetchone():
                assert _exported(folder / "tap.db").endswith(b"}\n")
        finally:
            if db.total_changes > changes[0]:
                empty.backup(db)
                changes[0] = db.total_changes

    with opened(folder / "empty.db", create=True) as empty, opened(folder / "tap.db", create=True) as db:
        changes = [db.total_changes]
        files = [*(text.encode() for text in FILES.values()), TURNS[1][0].encode(), whole]
        seeds = [b"%c%s" % (len(samples), file) for file in files] + [b"%cseed[1]" % at for at in range(len(samples))]
        # Opening the database would take longer than most inputs do.
        with mock.patch.object(importing, "opened", lambda *_, **__: contextlib.nullcontext(db)):
            yield check, seeds
