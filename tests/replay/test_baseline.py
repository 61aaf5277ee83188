from tapbench.servers.base import Snapshot
from tapbench.store import snapshots
from tapbench.store.snapshots import Probed
from tests.support.captures import capture
from tests.support.upstream import Upstream, call, chat_reply, json_reply


def record(db, upstream, count=1):
    for number in range(count):
        request = {"model": "local", "messages": [{"role": "user", "content": f"question {number}"}]}
        capture(db, request, chat_reply(calls=[call("a")], model="big"), upstream_url=upstream.url)


def generations(upstream):
    return [seen for seen in upstream.seen if seen.method == "POST"]


def test_a_contender_is_held_against_the_unedited_original(db, upstream, cli, tmp_path, monkeypatch):
    record(db, upstream, 8)
    upstream.answer = lambda seen: chat_reply(calls=[call("a")], model="big")
    monkeypatch.setenv("HOME_KEY", "sesame")
    settings = f'[targets.home]\nurl = "{upstream.url}/v1"\nmodel = "other"\napi_key_env = "HOME_KEY"\n'
    (tmp_path / "tapbench.toml").write_text(settings, encoding="utf-8")
    with Upstream() as silent, Upstream(upstream.answer) as twin:
        targets = ("--to", f"silent={silent.url}", "--to", f"twin={twin.url}")
        found = cli(*targets, "--baseline", "--model", "x", "--set", "seed=1", "--json").json
    assert [(c["name"], c["against_baseline"] and c["against_baseline"]["verdict"]) for c in found["contenders"]] == [
        ("baseline", None),
        ("silent", "worse"),
        ("twin", "no clear difference"),
    ]
    sent = generations(upstream)[0]
    assert sent.json == {"model": "local", "messages": [{"role": "user", "content": "question 0"}]}
    assert sent.header("authorization") == "Bearer sesame"


def test_another_model_file_is_refused_before_anything_is_sent(db, upstream, cli):
    record(db, upstream)
    snapshots.save(db, 1, Probed(Snapshot("big.gguf")))
    upstream.probes["/props"] = lambda seen: json_reply({"default_generation_settings": {}, "model_path": "tiny.gguf"})
    done = cli("--to", upstream.url, "--baseline", status=1)
    assert "now serves another model, tiny.gguf, and the captures are of big.gguf" in done.stderr
    assert upstream.seen == []


def test_another_model_in_the_servers_list_is_refused(db, upstream, cli):
    record(db, upstream)
    upstream.probes["/v1/models"] = lambda seen: json_reply({"data": [{"id": "tiny"}]})
    assert "now serves another model, tiny," in cli("--baseline", status=1).stderr
    assert generations(upstream) == []


def test_replies_of_another_model_never_count_and_the_run_resumes_once_it_is_back(db, upstream, cli):
    record(db, upstream, 3)
    with Upstream() as other:
        cli("--to", f"new={other.url}")
    upstream.answer = lambda seen: chat_reply("Hi.", model="tiny")
    done = cli("--add-to", 1, "--baseline", "--json", status=1)
    assert "now serves another model, tiny," in done.stderr
    assert (done.json["contenders"][1]["agreement"], len(generations(upstream))) == (None, 1)
    upstream.answer = lambda seen: chat_reply(calls=[call("a")], model="big")
    assert "new          too little data" in cli("--resume", 1).stdout


def test_captures_from_two_servers_have_no_one_baseline(db, upstream, cli):
    record(db, upstream)
    with Upstream() as other:
        record(db, other)
        assert "needs captures from one server" in cli("--baseline", status=2).stderr
