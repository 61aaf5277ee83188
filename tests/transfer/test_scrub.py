import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapbench.transfer import scrub
from tapbench.transfer.importing import import_file
from tapbench.transfer.sensitive import masked
from tapbench.wire.exchange import Received
from tests.support.captures import capture
from tests.support.product import rows, tapbench
from tests.support.recordings import ask, gzipped, streamed, user, vote
from tests.support.upstream import chat_reply

KEY = "sk-" + "a1B2c3D4" * 4
BEGIN = "-----BEGIN RSA PRIVATE KEY-----"
END, LINE = "-----END RSA PRIVATE KEY-----", "Ab1+Cd2/" * 8
UUID = "0b0e4f6a-1111-4222-8333-444455556666"
CASES = {
    f"use {KEY} now": "use REDACTED now",
    "line\nann.lee+x@mail.example.org.": "line\nREDACTED.",
    "é 😀 /home/ann/notes.txt": "é 😀 /home/REDACTED/notes.txt",
    "file:///Users/zoë/x and /mnt/c/Users/ann": "file:///Users/REDACTED/x and /mnt/c/Users/REDACTED",
    r"C:\Users\nancy\x, c:/users/Ann Lee/x": r"C:\Users\REDACTED\x, c:/users/REDACTED/x",
    r'see {"p": "C:\\Users\\ted\\x", "m": "a\nbo@x.io"}': r'see {"p": "C:\\Users\\REDACTED\\x", "m": "a\nREDACTED"}',
    "AKIA" + "A1" * 8 + " ghp_" + "x" * 36: "REDACTED REDACTED",
    "Authorization: Bearer abc123def456": "Authorization: Bearer REDACTED",
    'MY_API_KEY="0123456789abcdef"; password: hunter2': 'MY_API_KEY="REDACTED"; password: REDACTED',
    "postgres://app:s3cret@db/x": "postgres://app:REDACTED@db/x",
    **{
        f"1{bar}{BEGIN}\n2{bar}{'Ab1+' * 16}\n3{bar}{'Cd2/' * 16}\n4{bar}Ef==\n5{bar}-----END": (
            f"1{bar}{BEGIN}REDACTED-----END"
        )
        for bar in ("|", "→", "\t", " │ ")
    },
    f"{BEGIN}\n2|{'Ab1+' * 16}\n[cut] More.": f"{BEGIN}REDACTED\n[cut] More.",
    f"key\x1b[1;32m{KEY}\x1b[0m": "key\x1b[1;32mREDACTED\x1b[0m",
    f"echo \\033[32m{KEY}": "echo \\033[32mREDACTED",
    "\x1b[31mAPI_\x1b[m\x1b[KKEY=abcd12345\x1b[0m": "\x1b[31mAPI_\x1b[m\x1b[KKEY=REDACTED\x1b[0m",
    "password = 'my horse\\'s \"x\"' # ok": "password = 'REDACTED' # ok",
    'DB_PASS=a,b;c9 SMTP_PWD="x y" db_pass: abcd': 'DB_PASS=REDACTED SMTP_PWD="REDACTED" db_pass: REDACTED',
    "?password=abcd&user=x": "?password=REDACTED&user=x",
    "x --password hunter2 --db-password 'a b' -v": "x --password REDACTED --db-password 'REDACTED' -v",
    "mysql -u app -phunter2 db; sshpass -p abcd ssh": "mysql -u app -pREDACTED db; sshpass -p REDACTED ssh",
    "curl -s \\\n -u ann:pw1 x; curl --user 'bo:a b'": "curl -s \\\n -u ann:REDACTED x; curl --user 'bo:REDACTED'",
    '> Cookie: a=1; b="x"; c=3\n< Set-Cookie: s=2\nok': "> Cookie: REDACTED\n< Set-Cookie: REDACTED\nok",
    "curl -b 'a=1; b=2' x": "curl -b 'REDACTED' x",
    f"x-codex-installation-id: {UUID}": "x-codex-installation-id: REDACTED",
    f"user_{'a1' * 32}_account_{UUID}_session_7": "user_REDACTED_session_7",
    "cd /root; cat /root/x /var/root/y": "cd /REDACTED; cat /REDACTED/x /var/REDACTED/y",
    "/usr/home/ann/.claude/projects/-home-ann-x": "/usr/home/REDACTED/.claude/projects/-home-REDACTED-x",
    "-----BEGIN EC PRIVATE KEY-----\nMHc+\nAQ==\n-----END": "-----BEGIN EC PRIVATE KEY-----REDACTED-----END",
    f"$ tail -4 id\n{LINE}\n{LINE}\nEf==\n{END}\nok": f"$ tail -4 id\nREDACTED{END}\nok",
    f"26→{LINE}\r\n27→Ef==\r\n28→{END}": f"26→REDACTED{END}",
    f"out:\nx9Zq\n{LINE}\n{END}": f"out:\nREDACTED{END}",
    f"last two:\nq9ZxEf==\n{END}": f"last two:\nREDACTED{END}",
    f'KEY="{LINE}\\n{LINE}\\n{END}"': f'KEY="REDACTED{END}"',
    f"Private-Lines: 2\n{LINE}\nEf==\nPrivate-MAC: 1": "Private-Lines: 2REDACTED\nPrivate-MAC: 1",
    f"^[[32m{KEY} [1;31m{KEY}[0m a%3D{KEY}": "^[[32mREDACTED [1;31mREDACTED[0m a%3DREDACTED",
    "password = `a b` password: “a b” passwd=b'a b'": "password = `REDACTED` password: “REDACTED” passwd=b'REDACTED'",
    'password="""a b"""; password: str = "a b"': 'password="""REDACTED"""; password: str = "REDACTED"',
    "WITH PASSWORD 'a b'; IDENTIFIED BY 'a b'": "WITH PASSWORD 'REDACTED'; IDENTIFIED BY 'REDACTED'",
    "<password>a b</password> DB_PASSWORD_PROD=abcd": "<password>REDACTED</password> DB_PASSWORD_PROD=REDACTED",
    "- name: DB_PASS\n  value: abcd\nENV DB_PASS abcd": "- name: DB_PASS\n  value: REDACTED\nENV DB_PASS REDACTED",
    "machine x login me password abcd": "machine x login me password REDACTED",
    "x --password \\\n  abcd; y -Password 'a b'": "x --password \\\n  REDACTED; y -Password 'REDACTED'",
    "ran ['x', '--password', 'a b']": "ran ['x', '--password', 'REDACTED']",
    "docker login -u me -p abcd; redis-cli -a abcd": "docker login -u me -p REDACTED; redis-cli -a REDACTED",
    "SECRET_KEY='a#b$c(d)'; curl -u abcd1234efgh: x": "SECRET_KEY='REDACTED'; curl -u REDACTED: x",
    "x.io\tTRUE\t/\tTRUE\t0\tsid\tabc\n": "x.io\tTRUE\t/\tTRUE\t0\tsid\tREDACTED\n",
    f"userID: {'a1' * 32}, organizationUuid={UUID}": "userID: REDACTED, organizationUuid=REDACTED",
    "projects/-root-x ?d=%2Froot%2Fx /Users/Ann Lee/x": "projects/-REDACTED-x ?d=%2FREDACTED%2Fx /Users/REDACTED/x",
}


@pytest.mark.parametrize(("text", "wanted"), CASES.items())
def test_a_secret_is_masked_as_text_and_at_each_depth_of_json(text, wanted):
    for _ in range(4):
        assert masked(text) == wanted
        text, wanted = json.dumps({"a": text}), json.dumps({"a": wanted})


@pytest.mark.parametrize(
    "text",
    [
        "task-management-for-everyone and risk-assessment-framework-2",
        "https://example.org/home/about and https://example.org/a/home/about and /api/users/7",
        "first_pass=True, bypass=always, --- PASS: TestParse, PWD=/srv/app, ALL_PASS=true, DB_PASS=$DB_PASS",
        'login --password-stdin, the --password flag, --password <yours>, --no-password host, --password "$PW"',
        'input("Password: ") or ask("again")',
        'curl -u "$USER:$TOKEN" x && docker run -u 1000:1000 mysql -p3306:3306; sort -u a:b',
        "Cookie: a small biscuit; device_id: 0, device_id=cuda0",
        "<root></root> ./root/x /rootfs /root.txt https://example.org/root/x \x1b[32mgreen\x1b[0m",
        f'{{"session_id": "{UUID}", "device_id": "cuda:0", "cookie": "oatmeal"}}',
        f'The file ends with\n{END}\nor footer = "{END}"; commit {"a1" * 20}\nmarker\n{END}',
        f"-----BEGIN CERTIFICATE-----\n{LINE}\n-----END CERTIFICATE-----\n{END}",
        "password = getpass(); password = os.environ['PW']; password: Optional[str]; password=self.password",
        "the password is wrong; `password=` and `user=`; mkdir -p /tmp/abcd; PASSWORD_MIN_LENGTH=12345; a[0m]",
        '{"required": ["password", "username"], "argv": ["docker", "run", "-u", "1000:1000"], "id": ["x-id", "7"]}',
        "react@18.2.0, @decorator, the token limit, max_tokens: 12345678",
        '{"password": {"type": "string"}, "api_key_env": "QWEN_KEY_2", "token": "Hello"}',
    ],
)
def test_what_only_resembles_a_secret_stays(text):
    assert masked(text) == text


def test_a_field_is_masked_by_its_name_and_escapes_hide_nothing():
    assert masked(r'{"password": "a \"b\"", "to": "ann\u0040x.io", "in": "\/home\/ann"}') == (
        r'{"password": "REDACTED", "to": "REDACTED", "in": "\/home\/REDACTED"}'
    )


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (
            [f"{BEGIN}\n", f"{LINE}\n", "Ef==\n", f"{END}\n", "ok"],
            [f"{BEGIN}REDACTED", *["REDACTED\n"] * 2, f"{END}\n", "ok"],
        ),
        (["$ tail", LINE, "Ef==", END], ["$ tail", "REDACTED", "REDACTED", END]),
        ([["x-codex-installation-id", UUID]], [["x-codex-installation-id", "REDACTED"]]),
        ([{"name": "Cookie", "value": "sid=1"}], [{"name": "Cookie", "value": "REDACTED"}]),
        (["curl", "-s", "-u", "ann:a b", "x"], ["curl", "-s", "-u", "ann:REDACTED", "x"]),
    ],
)
def test_a_secret_is_known_by_its_neighbours_in_a_list(given, wanted):
    assert scrub.value(given) == wanted


def test_an_agents_device_is_masked_and_its_session_stays():
    ids = {"device_id": "a1" * 32, "account_uuid": UUID, "session_id": UUID}
    clean = scrub.value({"user_id": json.dumps(ids), "argv": ["--password", "a b", "host"]})
    assert json.loads(clean["user_id"]) == {"device_id": "REDACTED", "account_uuid": "REDACTED", "session_id": UUID}
    assert clean["argv"] == ["--password", "REDACTED", "host"]


def test_each_value_is_counted_once_by_its_kind():
    with scrub.collecting() as found:
        scrub.value([KEY, json.dumps([KEY]), "a@x.io b@x.io", "/root/x", "password=REDACTED"])
        scrub.received(Received("complete", 200, [], list(streamed(KEY[:25], KEY[25:]).chunks)))
    assert scrub.summary(found) == "Masked 2 e-mail addresses, 1 home folder, 1 key."


def test_a_curl_command_is_scrubbed_on_request(db, database):
    capture(db, {"messages": [user("DB_PASS=hunter2")]}, query="to=a@x.io")
    done = tapbench("show", "1", "--curl", "--scrub", "--db", database)
    assert '"DB_PASS=REDACTED"' in done.stdout
    assert "?to=REDACTED" in done.stdout
    assert done.stderr.endswith("Masked 1 e-mail address, 1 password.\n")


@given(st.lists(st.sampled_from([*CASES, "\\", '"', "\n", "u", "password=", "/home/", "{", "😀"])), st.booleans())
def test_json_stays_valid(parts, ascii_only):
    inner = json.dumps({"a": "".join(parts)}, ensure_ascii=ascii_only)
    assert list(json.loads(json.loads(masked(json.dumps([inner], ensure_ascii=ascii_only)))[0])) == ["a"]


DELTAS = {
    "chat": lambda text: "data: " + json.dumps({"choices": [{"index": 0, "delta": {"content": text}}]}) + "\n\n",
    "ollama": lambda text: json.dumps({"message": {"content": text}, "done": False}, ensure_ascii=False) + "\n",
    "responses": lambda text: "data: " + json.dumps({"type": "response.output_text.delta", "delta": text}) + "\n\n",
    "messages": lambda text: (
        "data: "
        + json.dumps({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}})
        + "\n\n"
    ),
}


@pytest.mark.parametrize("dialect", DELTAS)
@given(delta=st.integers(1, 40), read=st.integers(1, 300))
def test_a_secret_split_over_deltas_and_network_reads_is_masked(dialect, delta, read):
    text = f'é "{KEY}"\nto ann@example.org 😀 in C:\\Users\\ann\\x'
    body = "".join(DELTAS[dialect](text[at : at + delta]) for at in range(0, len(text), delta)).encode()
    chunks = [body[at : at + read] for at in range(0, len(body), read)]
    clean = scrub.received(Received("complete", 200, [], chunks, [1.0] * len(chunks)))
    assert clean.parse(dialect).content == 'é "REDACTED"\nto REDACTED 😀 in C:\\Users\\REDACTED\\x'
    assert len(clean.chunks) == len(chunks)


def test_the_arguments_of_two_calls_that_stream_in_turns_are_masked_and_stay_json():
    texts = [json.dumps({"to": "a\nann@example.org"}), json.dumps({"in": "C:\\Users\\ted\\x"})]
    calls = [{"index": n, "id": f"c{n}", "function": {"name": "f"}} for n in (0, 1)]
    calls += [
        {"index": n, "function": {"arguments": text[at : at + 3]}}
        for at in range(0, 40, 3)
        for n, text in enumerate(texts)
    ]
    chunks = [f"data: {json.dumps({'choices': [{'delta': {'tool_calls': [each]}}]})}\n\n".encode() for each in calls]
    reply = scrub.received(Received("complete", 200, [], chunks, [1.0] * len(chunks))).parse("chat")
    assert [json.loads(each.arguments) for each in reply.calls] == [
        {"to": "a\nREDACTED"},
        {"in": "C:\\Users\\REDACTED\\x"},
    ]


def test_a_body_that_cannot_be_decoded_is_dropped():
    assert scrub.received(Received("complete", 200, [("content-encoding", "lzma")], [b"?"], [1.0])).body == b""


def test_a_scrubbed_export_holds_no_secret_anywhere_says_its_limit_and_imports(db, database, exported, tmp_path):
    zipped = gzip.compress(json.dumps({"messages": [user(KEY)]}).encode())
    capture(db, zipped, gzipped(streamed(KEY[:9], KEY[9:])), headers=[("content-encoding", "gzip")])
    capture(db, {"messages": [user("hi")]}, chat_reply("hi", model="/home/annlee/m.gguf"), query="to=annlee@x.io")
    trials = ask(db, KEY, a=f"is {KEY}", b="no")
    vote(db, trials, "a", "annlee@x.io", KEY)
    vote(db, trials, "a", "bob@x.io")
    assert "best effort" in tapbench("export", "--db", database, "--scrub", "-o", "clean.jsonl").stderr
    everything = (tmp_path / "clean.jsonl").read_text() + str(
        [exported(form, scrubbed=True) for form in ("sft", "dpo")]
    )
    assert [word for word in ("a1B2", "annlee", "base64") if word in everything] == []
    assert import_file(tmp_path / "other.db", tmp_path / "clean.jsonl").added["vote"] == 2
    assert rows(tmp_path / "other.db", "select content, served_model from exchanges limit 2") == [
        ("REDACTED", None),
        ("hi", "/home/REDACTED/m.gguf"),
    ]
