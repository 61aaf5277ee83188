import re

import pytest

from reference import DOCS, PAGES, page, schema
from reference.commands import commands


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_current(name):
    assert (DOCS / name).read_text(encoding="utf-8") == page(name), "run `make docs`"


@pytest.mark.parametrize(("listed", "named"), [("noted_at exchanges", "reason"), ("noted_at exchanges reason x", "x")])
def test_the_schema_page_refuses_a_column_that_is_on_one_side_only(db, listed, named):
    with pytest.raises(ValueError, match=f"differ on gaps: {named}$"):
        list(schema.section(db, "gaps", {"columns": {listed: "why"}, "internal": "uid"}))


def test_the_docs_give_each_command_only_flags_that_it_has():
    flags = {name: {"--help"}.union(*(p.opts for p in command.params)) for name, command in commands().items()}
    used = {
        (path.name, name, flag)
        for path in (DOCS.parent / "README.md", *DOCS.glob("*.md"))
        for name, rest in re.findall(rf"tapbench ({'|'.join(flags)}) ([^`#|;&\n]*)", path.read_text(encoding="utf-8"))
        for flag in re.findall(r"(?<!\S)--[a-z][a-z-]*", rest)
    }
    assert ("connecting.md", "serve", "--upstream") in used
    assert {(file, name, flag) for file, name, flag in used if flag not in flags[name]} == set()
