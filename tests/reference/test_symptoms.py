import re
import shlex

from reference import DOCS
from reference.commands import commands
from tapbench.diagnose.judge import RULES

PAGE = (DOCS / "symptoms.md").read_text(encoding="utf-8")


def test_each_command_on_the_page_of_symptoms_parses():
    found = commands()
    lines = [shlex.split(line.replace("AGENT", "codex")) for line in re.findall(r"`tapbench ([^`]*)`", PAGE)]
    assert ["profile"] in lines
    for name, *words in lines:
        found[name].make_context(name, words)


def test_the_symptoms_name_only_real_codes():
    last_cells = "".join(re.findall(r'^\| ".* \| (.*) \|$', PAGE, re.MULTILINE))
    named = set(re.findall(r"`([^`]*)`", last_cells))
    assert "tools-dropped" in named
    assert named - RULES.keys() == set()
