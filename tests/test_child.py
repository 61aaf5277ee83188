import os
from pathlib import Path

from tapbench.child import Child
from tapbench.serve.ui import UiAddress, UiSettings
from tapbench.web.access import Access

ECHO = """
from tapbench.child import FromParent, connect_to_parent
from tapbench.serve.ui import UiSettings

parent, stop = connect_to_parent(FromParent[UiSettings])
stop.wait()
print(ascii((parent.settings, parent.keys, parent.restarted)))
"""


def test_a_child_gets_typed_settings_and_later_keys_even_with_a_path_that_is_not_utf8(tmp_path, monkeypatch, capfd):
    (tmp_path / "echo.py").write_text(ECHO)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(Path(__file__).parents[1])]))
    settings = UiSettings(Path("caf\udce9.db"), Path("a.toml"), UiAddress("::1", 8485), Access(hosts=("box",)))
    child = Child("echo", "echo", settings)
    child.send_key("http://a", [("x-api-key", "s\xe9cret")])
    assert child.stop() == 0
    assert capfd.readouterr().out == ascii((settings, {"http://a": [("x-api-key", "s\xe9cret")]}, False)) + "\n"
