from tests.support.product import Proxy, tapbench
from tests.support.upstream import Upstream, chat_reply


def test_what_the_proxy_recorded_plays_with_the_server_gone_and_the_database_is_unchanged(database):
    with Upstream(lambda seen: chat_reply("Oslo", stream=True)) as upstream, Proxy(database, upstream.url) as proxy:
        live = proxy.chat("Capital of Norway?", stream=True)
    before = database.read_bytes()
    with Proxy(database, flags=["--playback"]) as playback:
        played = playback.chat("Capital of Norway?", stream=True)
        missed = playback.chat("Capital of Peru?", stream=True)
        playback.wait_for(r"messages.1.text: Capital of Norway\? → Capital of Peru\?")
    assert (played.status_code, played.headers, played.content) == (200, live.headers, live.content)
    assert missed.status_code == 404
    assert database.read_bytes() == before


def test_playback_with_an_upstream_is_wrong_usage(db, database):
    done = tapbench("serve", "--playback", "--upstream", "http://127.0.0.1:8080", "--db", database, status=2)
    assert "takes no --upstream" in done.stderr


def test_playback_makes_no_database(database):
    done = tapbench("serve", "--playback", "--port", 0, "--no-ui", "--db", database, status=1)
    assert "there is no database" in done.stderr
    assert not database.exists()
