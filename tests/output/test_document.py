import pytest

from tapbench.output import text
from tapbench.output.document import Heading, Table, as_csv, as_markdown, as_text


def test_control_characters_are_spelled_out():
    assert text.safe("a\x1b[2J\x9b\r\u202e\tb\r\nç") == "a\\x1b[2J\\x9b\\r\\u202e\tb\nç"
    assert "\x1b" not in as_text([Heading("\x1b"), "\x1b", Table(["\x1b"], [["\x1b"]])])


def test_markdown_cells_cannot_break_the_table_or_load_an_image():
    table = Table(["a"], [["x|y\n![i](u) <b> get_weather"]])
    assert as_markdown([table]).splitlines()[2] == r"| x\|y !\[i\](u) \<b> get_weather |"


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers():
    table = Table(["a"], [["=1+1"], [" @cmd"], ["-2+3"], ["-2.5"], ["a,b"]])
    assert as_csv(table).splitlines() == ["a", "'=1+1", "' @cmd", "'-2+3", "-2.5", '"a,b"']


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (text.duration(999.6), "1.0 s"),
        (text.duration(None), "-"),
        (text.duration(1_800_000), "30.0 min"),
        (text.size(128 * 2**20), "128 MiB"),
        (text.dollars(0.0003), "$0.0003"),
        (text.dollars(0.5), "$0.50"),
        (text.one_line("a\n b " * 9, 8), "a b a b…"),
    ],
)
def test_figures_read_well(shown, expected):
    assert shown == expected
