import base64
import gzip
import json

import pytest
import yaml

from tapbench.errors import UsageError
from tapbench.store import bodies, exchanges
from tapbench.transfer.importing import import_file, summary
from tests.support.product import rows, tapbench

URL = "http://me:s3cret@box:8080/v1/chat/completions?api_key=s3cret"
TOOLS = [{"type": "function", "function": {"name": "clock", "parameters": {"type": "object"}}}]
CALL = {"id": "call_a1b2c3d4", "type": "function", "function": {"name": "clock", "arguments": "{}"}}
CALLED = {"role": "assistant", "content": None, "tool_calls": [CALL]}
ASKED = {"role": "user", "content": "Quelle heure est-il à Paris ?"}
RESULT = {"role": "tool", "tool_call_id": CALL["id"], "content": "noon"}
LEAK = {"role": "assistant", "content": '<tool_call>\n{"name": "clock", "arguments": {}}\n</tool_call>'}
TURNS = [
    tuple(json.dumps(each, ensure_ascii=False) for each in (request, {"choices": [choice]}))
    for request, choice in [
        ({"model": "m", "messages": [ASKED], "tools": TOOLS}, {"message": CALLED, "finish_reason": "tool_calls"}),
        (
            {"model": "m", "messages": [ASKED, CALLED, RESULT], "tools": TOOLS},
            {"message": LEAK, "finish_reason": "stop"},
        ),
    ]
]
SENT = {"Authorization": ["Bearer s3cret"], "User-Agent": ["OpenAI/JS 6"]}
ZIPPED = {"Content-Encoding": ["gzip"], "Set-Cookie": ["id=s3cret"], "Date": ["Wed, 10 Jun 2026 09:30:00 GMT"]}


def har(content=lambda reply: {"text": reply}, url=URL, status=200):
    def listed(headers):
        return [{"name": name, "value": value} for name, [value] in headers.items()]

    entries = [
        {
            "startedDateTime": f"2026-06-10T11:30:0{2 * at}.000+02:00",
            "time": 500,
            "request": {"method": "POST", "url": url, "headers": listed(SENT), "postData": {"text": request}},
            "response": {"status": status, "headers": listed(ZIPPED), "content": content(reply)},
        }
        for at, (request, reply) in enumerate(TURNS)
    ]
    return json.dumps({"log": {"entries": [*entries[::-1], {"request": {"method": "GET", "url": "http://box/a.css"}}]}})


def cassette(response, request=lambda body: {"body": body, "uri": URL}, key="interactions", dump=yaml.safe_dump):
    turns = [
        {
            "request": {"method": "post", "headers": SENT, **request(body)},
            "response": {"headers": ZIPPED, **response(reply)},
        }
        for body, reply in TURNS
    ]
    return dump({key: [*turns, {"request": {"method": "GET", "uri": "http://box/v1/models"}}]})


def zipped(text):
    return gzip.compress(text.encode(), mtime=0)


def in_base64(text):
    return base64.b64encode(zipped(text)).decode()


OK = {"status": {"code": 200}}
FILES = {
    "browser": har(),
    "mitmproxy": har(lambda reply: {"text": base64.b64encode(reply.encode()).decode(), "encoding": "base64"}),
    "polly": har(lambda reply: {"text": json.dumps([in_base64(reply)]), "encoding": "base64"}),
    "vcrpy": cassette(lambda reply: OK | {"body": {"string": zipped(reply)}}),
    "vcrpy-httpx": cassette(lambda reply: {"status_code": 200, "content": reply}),
    "vcrpy-parsed": cassette(lambda reply: OK | {"parsed_body": json.loads(reply)}),
    "ruby": cassette(lambda reply: OK | {"body": {"string": zipped(reply)}}, key="http_interactions").replace(
        "!!", "!"
    ),
    "ruby-json": cassette(
        lambda reply: OK | {"body": {"base64_string": in_base64(reply)}}, key="http_interactions", dump=json.dumps
    ),
    "go": cassette(
        lambda reply: {"status": "200 OK", "code": 200, "body": reply, "duration": "1m2.5s"},
        lambda body: {"body": body, "url": URL},
    ),
}


@pytest.fixture
def load(database, tmp_path):
    def load(text, name="file", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return import_file(database, tmp_path / name)

    return load


@pytest.mark.parametrize("name", FILES)
def test_a_recording_is_threaded_and_judged_without_its_keys_and_only_once(db, database, load, exported, name):
    assert summary(load(FILES[name])) == [
        "Added 2 exchanges. Left out 1 request with no call to a model that tapbench can read."
    ]
    assert rows(database, "select client, upstream_url, previous_id, tool_calls_count, ttft_ms from exchanges") == [
        ("openai-js", "http://box:8080", None, 1, None),
        ("openai-js", "http://box:8080", 1, 0, None),
    ]
    assert rows(database, "select exchange_id, code from findings") == [(2, "unparsed-tool-call")]
    assert exchanges.is_imported(db, 2)
    assert bodies.load_sent(db, 1).body.decode() == TURNS[0][0]
    assert "s3cret" not in json.dumps(exported())
    assert load(FILES[name].replace("\n", "\r\n"), "renamed", "utf-16").added == {}


@pytest.mark.parametrize(
    ("name", "times"),
    [("browser", ("09:30:02", 500, 1500)), ("go", ("09:30:00", 62500, None)), ("vcrpy", ("09:30:00", None, None))],
)
def test_durations_that_a_file_lacks_are_null_also_after_an_export(database, load, exported, tmp_path, name, times):
    load(FILES[name])
    (tmp_path / "out").write_text("\n".join(map(json.dumps, exported())))
    import_file(tmp_path / "copy.db", tmp_path / "out")
    for each in (database, tmp_path / "copy.db"):
        assert rows(each, "select time(started_at), latency_ms, gap_ms from exchanges where id = 2") == [times]


@pytest.mark.parametrize("text", [har(lambda reply: {"size": 99}), har(status=0)], ids=["not saved", "status 0"])
def test_a_reply_that_a_browser_did_not_save_is_not_blamed_on_the_server(database, load, text):
    load(text)
    assert rows(database, "select distinct status, error from exchanges") == [
        (None, "the imported file holds no reply")
    ]
    assert rows(database, "select code from findings") == []


def stream_of(text):
    return f"data: {json.dumps({'choices': [{'delta': {'content': text}}]}, ensure_ascii=False)}\n\ndata: [DONE]\n\n"


@pytest.mark.parametrize(
    ("saved", "fields", "meant"),
    [
        ("CafÃ© ä¸–ç•Œ ðŸ˜€ Ã\x81", {}, "Café 世界 😀 Á"),
        ("CafÃ© ä¸\x96ç\x95\x8c", {}, "Café 世界"),
        ("Café", {}, "Café"),
        ("Ã© 世界", {}, "Ã© 世界"),
        ("Ã©", {"mimeType": "text/event-stream; charset=utf-8"}, "Ã©"),
        ("Ã©", {"_charset": "utf-8"}, "Ã©"),
    ],
    ids=["chromium", "mitmproxy", "right", "right and odd", "declared", "own export"],
)
def test_a_stream_that_the_recorder_misread_gets_its_letters_back(database, load, saved, fields, meant):
    load(har(lambda reply: {"text": stream_of(saved), "mimeType": "text/event-stream"} | fields))
    assert rows(database, "select distinct content from exchanges") == [(meant,)]


def test_a_compressed_request_is_read_from_base64_and_left_out_if_saving_it_as_text_destroyed_it(database, load):
    archive = json.loads(har())
    bodies = {"text": in_base64(TURNS[1][0]), "_encoding": "base64"}, {"text": zipped("{}").decode(errors="replace")}
    for entry, body in zip(archive["log"]["entries"], bodies, strict=False):
        entry["request"] |= {"headers": [{"name": "Content-Encoding", "value": "gzip"}], "postData": body}
    assert load(json.dumps(archive)).left_out == 2
    assert rows(database, "select messages_count from exchanges") == [(3,)]


@pytest.mark.parametrize(
    ("body", "dialect"),
    [
        ({"messages": [ASKED]}, "chat"),
        ({"messages": [ASKED], "system": "Be brief."}, "messages"),
        ({"messages": [ASKED], "options": {}}, "ollama"),
        ({"input": "hi"}, "responses"),
    ],
)
def test_a_bare_body_gets_the_api_that_its_fields_show(database, load, body, dialect):
    load(json.dumps({"model": "m"} | body, indent=2))
    assert rows(database, "select dialect, model, status, latency_ms from exchanges") == [(dialect, "m", None, None)]


def test_imported_requests_can_be_replayed(database, load, upstream):
    load(FILES["vcrpy"].replace("http://me:s3cret@box:8080/v1", "<API_BASE>"))
    load(json.dumps({"model": "m", "messages": [{"role": "user", "content": "bare"}]}))
    tapbench("replay", "--to", f"q={upstream.url}", "--db", database)
    assert rows(database, "select count(*) from exchanges where trial_id and status = 200") == [(3,)]


def test_a_folder_is_read_to_any_depth_and_its_other_files_are_named(database, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    for name, text in {"a.har": FILES["browser"], "deep/b.yml": FILES["go"], "c.json": "{}", "d.md": "x"}.items():
        (tmp_path / "in" / name).write_text(text)
    imported = import_file(database, tmp_path / "in")
    assert (imported.added, imported.left_out) == ({"exchange": 4}, 2)
    assert list(imported.skipped_files) == [str(tmp_path / "in/c.json")]


def test_a_large_import_shows_its_progress(load, monkeypatch, capsys):
    monkeypatch.setattr("tapbench.transfer.importing._MANY_ROWS", 2)
    load(FILES["browser"])
    assert capsys.readouterr().err == "Storing: 0 of 2 rows\n"


BOMB = "interactions:\n- - &a0 [xxxxxxxx]\n" + "".join(f"  - &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
REFUSED = {
    "file is an agent's own session log.*tapbench launch": '{"type": "user", "sessionId": "1"}\n{"type": "user"}\n',
    "file is not an export, a HAR file": "name,age\n",
    "file is compressed. Unpack it": "PK\x03\x04\x14",
    "file holds mitmproxy's own flows.*hardump": "2521:9:websocket;0:~",
    "file keeps its bodies in other files.*embed": har(lambda reply: {"_file": "a.json"}),
    "file, entry 1: 'POST.' is not an HTTP method": FILES["browser"].replace("POST", "POST."),
    "file cannot be read: this is not JSON.*Correct it": '{"messages": [],}',
    "file holds no requests": '{"log": {"entries": []}}',
    "file holds 3 requests, and no saved call to a model": har(url="http://box/search"),
    "file is not one request's body": '{"messages": []}\n{"messages": []}\n',
    "file, entry 3: the file is cut short": FILES["browser"][:-20],
    "file, entry 1: Object missing required field `request`": "interactions:\n- response: {}\n",
    "file, entry 1: line 3 is not YAML": "interactions:\n- request: [\n",
    "file, entry 1: its aliases stand for more than 16 MiB": BOMB,
    "file, entry 1: Expected `object`, got `array`": "interactions:\n- !!python/object/apply:len [[]]\n",
}


@pytest.mark.parametrize("said", REFUSED)
def test_a_file_without_readable_requests_is_refused_by_name_and_adds_nothing(database, load, said):
    with pytest.raises(UsageError, match=said):
        load(REFUSED[said])
    assert rows(database, "select count(*) from exchanges") == [(0,)]
