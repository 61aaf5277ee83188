"""Rendering two requests to tell a template from an eviction, and what becomes of the evidence afterwards."""

import json
import time

import pytest

from tapbench.record.recheck import recheck
from tapbench.retention import remove
from tapbench.store import cache_misses
from tapbench.store.database import opened
from tapbench.store.selection import Selection
from tests.support.dialects import assistant, result, user
from tests.support.fake_llama import FakeLlama
from tests.support.product import Proxy, rows, tapbench, wait_until
from tests.support.recordings import traces
from tests.support.turns import FIRST, LOOKUP, SECOND, START, title_call, turn
from tests.support.upstream import json_reply

MISSES = "select exchange_id, cause, inferred, lost_tokens, evidence, fix from cache_misses"
SECRET = "Zq7xwombat9k4"


class CachingLlama(FakeLlama):
    """It keeps the words of its last prompt. With `moves_system`, the system text stands before the last message."""

    moves_system, held = False, ()

    def prompt(self, body):
        first, *rest = body["messages"]
        return super().prompt(body | {"messages": [*rest[:-1], first, *rest[-1:]]} if self.moves_system else body)

    def reply(self, seen):
        words, held = self.prompt(seen.json).split(), self.held
        cached = next((at for at, word in enumerate(words) if held[at : at + 1] != [word]), len(words))
        self.held = words
        choice = {"message": {"role": "assistant", "content": "Sunny."}, "finish_reason": "stop"}
        return json_reply({"choices": [choice], "timings": {"cache_n": cached, "prompt_n": len(words) - cached}})


def converse(database, server, between):
    messages = [{"role": "system", "content": "Plan trips. " * 100}, {"role": "user", "content": "Oslo?"}]
    with Proxy(database, server.url) as proxy:
        proxy.chat(messages)
        wait_until(lambda: rows(database, "select 1 from probes"))
        between(proxy)
        proxy.chat([*messages, {"role": "assistant", "content": "Sunny."}, {"role": "user", "content": "Bergen?"}])
    return rows(database, MISSES)


@pytest.mark.parametrize(("moves_system", "cause"), [(True, "template"), (False, "evicted")])
def test_renderings_tell_a_template_from_an_eviction_and_survive_a_recheck_and_an_export(
    database, tmp_path, moves_system, cause
):
    with CachingLlama() as server:
        server.moves_system = moves_system
        found = converse(database, server, lambda proxy: proxy.chat("Give this chat a title."))
    assert [row[:3] for row in found] == [(3, cause, 0)]
    assert ("from “<system> Plan trips." in found[0][4]) == moves_system
    with opened(database) as db:
        db.execute("delete from cache_misses")
        recheck(db, Selection(), lambda *_: None)
    tapbench("import", "-", "--db", tmp_path / "copy.db", input=tapbench("export", "--db", database).stdout)
    assert rows(database, MISSES) == rows(tmp_path / "copy.db", MISSES) == found
    scrubbed = json.loads(tapbench("export", "--scrub", "--db", database).stdout.splitlines()[3])
    assert (scrubbed["probe"]["comparison"]["was"], scrubbed["probe"]["comparison"]["now"]) == ("", "")


def test_a_turn_that_keeps_the_cache_is_not_rendered(database):
    with CachingLlama() as server:
        assert converse(database, server, lambda proxy: None) == []
    assert rows(database, "select comparison from probes") == [(None,), (None,)]


def test_a_restart_between_turns_is_named(database):
    with CachingLlama() as server:
        [miss] = converse(
            database, server, lambda proxy: vars(server).update(held=(), more_props={"media_marker": "b"})
        )
    assert miss[4].startswith("The server was restarted")


def forget(database, containing=None, **filters):
    remove.forget(database, Selection(**filters), containing, lambda plan: None, print)


@pytest.mark.parametrize("failed_tries", [0, 1])
def test_forgetting_a_text_takes_it_out_of_a_later_turns_evidence(database, failed_tries):
    with opened(database, create=True) as db:
        turn(db, (*FIRST[:3], result(LOOKUP, f"The key is {SECRET}.")))
        for _ in range(failed_tries):
            turn(db, SECOND, None, None, reply={"error": {"message": "busy"}})
        assert SECRET in cache_misses.of_exchange(db, turn(db, SECOND, 3020, 200)).evidence
    forget(database, SECRET)
    assert (traces(database, SECRET), rows(database, "select count(*) from exchanges")) == ([], [(1 + failed_tries,)])


def test_a_forgotten_request_is_no_longer_named_and_a_pruned_turn_takes_its_miss_along(database):
    with opened(database, create=True) as db:
        turn(db, FIRST)
        title_call(db)
        turn(db, SECOND, 3020, 3)
        turn(db, (*SECOND, assistant("By ferry."), user("And Molde?")), 3040, 3, at=time.time() - START)
    forget(database, ids=(2,))
    assert rows(database, "select cause, evicted_by from cache_misses") == [("unexplained", None)] * 2
    tapbench("prune", "--older-than", "1d", "--yes", "--db", database)
    assert rows(database, "select id, gap_ms from exchanges") == [(4, None)]
    assert rows(database, MISSES) == rows(database, "pragma foreign_key_check") == []


def test_show_gives_a_miss_once_whether_or_not_a_finding_has_it(database, db):
    turn(db, FIRST)
    turn(db, SECOND, 3020, 2500)
    turn(db, (*SECOND, assistant("By ferry."), user("And Molde?")), 3040, 3)
    small, large = (tapbench("show", number, "--db", database).stdout for number in (2, 3))
    assert "Cache miss: unexplained, 500 tokens read again" in small
    assert [page.count("What is left") for page in (small, large)] == [1, 1]
    assert json.loads(tapbench("show", 3, "--json", "--db", database).stdout)["cache_miss"]["lost_tokens"] == 3017
