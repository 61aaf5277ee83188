from tapbench.transfer.importing import import_file
from tests.support.ui import Ui

CASSETTE = """interactions:
- request: {method: POST, uri: "http://box/api/chat", body: '{"messages": [{"role": "user", "content": "Timeless"}]}'}
  response: {code: 200, body: '{"message": {"role": "assistant", "content": "Yes"}, "done": true}'}
"""


def test_pages_show_imported_exchanges_that_lack_times_or_a_reply(database, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.yaml").write_text(CASSETTE)
    (tmp_path / "in/b.json").write_text('{"messages": [{"role": "user", "content": "Timeless too"}]}')
    import_file(database, tmp_path / "in")
    with Ui(database) as ui:
        for path in ("/-/sessions", "/-/session/1", "/-/session/2", "/-/exchange/1", "/-/exchange/2"):
            assert "Timeless" in ui.client.get(path).text, path
