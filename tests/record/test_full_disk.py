"""A disk that is really full: traffic flows, each loss is counted, and the way out is named."""

import os
import shutil
import subprocess

import pytest

from tapbench.config import Target
from tapbench.doctor.status import status
from tapbench.errors import TapbenchError
from tapbench.record import losses, segments
from tapbench.retention.remove import prune
from tapbench.store.database import opened, timestamp
from tests.support.captures import capture
from tests.support.product import Proxy, rows, tapbench, wait_until
from tests.support.stand_ins import greeting, listing, program
from tests.support.upstream import chat_reply

TITLES = "select title from conversations order by id"
NO_SPACE = "the journal cannot be written: no space left on device"


def fill(disk):
    with pytest.raises(OSError, match="No space"), (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(2**20))


def lost(database, upstream):
    found = status(database, None, [Target("up", upstream.url)])
    return found.holds.unrecorded, found.loss_reasons


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if not shutil.which("mount") or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "x", disk]).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_on_a_full_disk_traffic_flows_the_terminal_says_so_and_recording_comes_back(small_disk, upstream):
    database = small_disk / "tap.db"
    with Proxy(database, upstream.url) as proxy:
        proxy.chat("before")
        wait_until(lambda: rows(database, TITLES) and not list(small_disk.rglob("*.seg")))
        fill(small_disk)
        assert [proxy.chat("lost").status_code for _ in range(3)] == [200] * 3
        proxy.wait_for("no space left on device. Traffic still flows")
        (small_disk / "filler").unlink()
        proxy.wait_for("3 exchanges went unrecorded")
        proxy.chat("after")
    assert rows(database, TITLES) == [("before",), ("after",)]
    assert rows(database, "select sum(exchanges) from gaps") == [(3,)]
    assert rows(database, "pragma integrity_check") == [("ok",)]


def test_losses_show_in_status_at_once_and_reach_gaps_though_the_disk_stays_full(small_disk, upstream):
    database = small_disk / "tap.db"
    with Proxy(database, upstream.url) as proxy:
        fill(small_disk)
        for _ in range(10):
            proxy.chat("lost")
        assert lost(database, upstream)[0] == 10
    fill(small_disk)
    assert lost(database, upstream) == (10, [])
    (small_disk / "filler").unlink()
    assert rows(database, "select exchanges, reason from gaps") == [(10, NO_SPACE)]


def test_a_launch_that_fills_the_disk_says_what_it_missed_and_fails_its_gate(small_disk, upstream):
    upstream.answer, upstream.probes = greeting, listing("qwen")
    agent = program("os.system('cat /dev/zero > disk/filler 2> /dev/null'); print(chat(), chat())")
    flags = "--upstream", upstream.url, "--db", small_disk / "tap.db", "--no-ui", "--fail-on", "error"
    done = tapbench("launch", *flags, "--", *agent, status=1)
    assert done.stdout == "Hello to you Hello to you\n"
    assert [line.partition(": tapbench")[0] for line in done.stderr.splitlines()[-3:]] == [
        "tapbench: 2 exchanges could not be recorded.",
        "tapbench: 2 exchanges went unrecorded, and so unchecked",
        "Error: --fail-on cannot pass a run whose requests it has not seen.",
    ]


def test_prune_says_how_to_get_room_and_gives_the_space_back_once_there_is_some(small_disk):
    def pruned():
        return prune(database, timestamp(), lambda plan: None, print)

    database = small_disk / "tap.db"
    with opened(database, create=True) as db:
        capture(db, {"messages": [{"role": "user", "content": "hi"}]}, chat_reply(os.urandom(100_000).hex()))
    size = database.stat().st_size
    fill(small_disk)
    with pytest.raises(TapbenchError, match=r"tap.db is full. Free up to [\d.]+ MiB on it, .* move tap.db\* to"):
        pruned()
    (small_disk / "filler").unlink()
    with opened(database) as db:  # as a prune leaves it that had room to delete, and none to rewrite the file
        db.execute("create table gone as select randomblob(200000)").execute("drop table gone")
    assert prune(database, "2000", lambda plan: None, print).freed_bytes > 150_000
    assert (pruned().rows, database.stat().st_size < size) == ({"exchange": 1}, True)


def test_the_count_outlasts_its_writer_and_a_want_of_inodes(db, database, upstream, monkeypatch):
    def no_inode(*_):
        raise OSError("no space left on device")

    (folder := segments.folder_of(database)).mkdir()
    monkeypatch.setattr(type(folder), "touch", no_inode)
    with losses.room_set_aside(folder):
        counter = losses.Losses(folder, print)
        for _ in range(3):
            counter.count("full: a/b+c")
        assert lost(database, upstream) == (3, ["full: a/b+c"])
