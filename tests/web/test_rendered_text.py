import html
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapbench.describe.call_arguments import arguments_html
from tapbench.output.markdown import markdown_html
from tapbench.output.text_diff import diff_html


def shown(markup):
    return html.unescape(re.sub("<[^>]+>", "", markup))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<b>x</b>", "<p>&lt;b&gt;x&lt;/b&gt;</p>\n"),
        ("[x](javascript:alert(1))", "<p>[x](javascript:alert(1))</p>\n"),
        ("[x](/-/run/1) [y](//a.example)", "<p>[x](/-/run/1) [y](//a.example)</p>\n"),
        ("![x](data:image/png;base64,AA)", "<p>![x](data:image/png;base64,AA)</p>\n"),
        ("[note]: https://a.example", "<p>[note]: https://a.example</p>\n"),
        ("\x1b[2J &#x202e;", "<p>\\x1b[2J \\u202e</p>\n"),
        ("# Title", "<h3>Title</h3>\n"),
        ('```"><i>\n<i>\n```', '<pre tabindex="0"><code>&lt;i&gt;\n</code></pre>\n'),
        pytest.param("x" * 50_001, None, id="too long"),
        pytest.param("|a" * 200 + "\n" + "|-" * 200 + "\nx" * 200, None, id="too many cells"),
    ],
)
def test_markdown_keeps_markup_and_unsafe_links_as_text(text, expected):
    assert markdown_html(text) == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"city": "Zürich"}, '{\n  "city": "Zürich"\n}'),
        ({"path": "a", "old_string": "x\ny", "new_string": "x\nz"}, '{\n  "path": "a"\n} x\n-y\n+z\n'),
        ({"edits": [{"oldText": "a", "newText": "b"}, {"oldText": "c", "newText": ""}]}, "-a\n+b\n-c\n"),
        ({"patchText": "*** Begin Patch\n-a\n+b"}, "*** Begin Patch\n-a\n+b\n"),
        ({"old_str": 1, "new_str": "b"}, '{\n  "old_str": 1,\n  "new_str": "b"\n}'),
    ],
)
def test_arguments_are_indented_and_an_edit_is_a_diff(arguments, expected):
    assert shown(arguments_html(json.dumps(arguments))) == expected


def test_arguments_that_are_not_json_are_left_alone():
    assert arguments_html("{'city': 'Oslo'}") is None


@given(*[st.lists(st.text("ab <", max_size=4), max_size=6)] * 2)
def test_a_whole_diff_holds_both_texts(before, after):
    texts = ["".join(f"{line}\n" for line in lines) for lines in (before, after)]
    lines = shown(diff_html(*texts, whole=True)).replace("↵", "").splitlines()
    assert [[line[1:] for line in lines if line[0] != other] for other in "+-"] == [before, after]
