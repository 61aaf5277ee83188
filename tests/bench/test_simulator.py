import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapbench.bench.loading import load_battery, parse_battery
from tapbench.bench.shell.commands import COMMANDS
from tapbench.bench.simulator import Simulator
from tapbench.wire.model import ToolCall
from tests.bench.scripts import call, read, search, sh, write

PROJECT = load_battery("loop-gate").scenarios[0]
SOURCES = "src/billing.py\nsrc/mailer.py\nsrc/shipping.py"
(SHOP,) = parse_battery(
    """
tools:
  - name: price
    parameters: {properties: {item: {type: string}, size: {type: integer, default: 1}}, required: [item]}
    results:
      - {when: {item: tea}, times: 1, result: busy}
      - {when: {item: tea, size: 1}, result: {usd: $2}}
tasks: [{name: a, user: b}]
""",
    "shop",
).scenarios


def test_the_first_result_that_fits_and_is_not_used_up_is_given():
    shop = Simulator(SHOP)
    assert [shop.answer(call("price", item=" Tea", size=None)) for _ in range(2)] == ["busy", '{"usd":"$2"}']


@pytest.mark.parametrize(
    ("sent", "error"),
    [
        (call("cost"), "there is no tool named 'cost'. The tools are: price."),
        (ToolCall(None, None, "{}"), "there is no tool named ''. The tools are: price."),
        (ToolCall(None, "price", '{"item": '), "the arguments are not valid JSON"),
        (ToolCall(None, "price", "[1]"), "the arguments must be a JSON object"),
        (ToolCall(None, "price", ""), "'item' is a required property"),
        (call("price", item="tea", size="big"), "size: 'big' is not of type 'integer'"),
        (call("price", item="jam"), "nothing was found for these arguments"),
    ],
)
def test_a_bad_call_is_told_what_is_wrong(sent, error):
    assert Simulator(SHOP).answer(sent) == f"Error: {error}"


@pytest.mark.parametrize("path", ["VERSION", "./VERSION", "/project/VERSION", "~/VERSION", "src\\..\\VERSION"])
def test_every_spelling_of_a_path_is_one_file(path):
    assert Simulator(PROJECT).answer(read(path)) == "4.17.2\n"


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("ls src/", "billing.py\nmailer.py\nshipping.py"),
        ("cd src && ls -1 | head -1", "billing.py"),
        ("ls src/*.py", SOURCES),
        ("find src -type f -name '*.py' 2>/dev/null | sort", SOURCES),
        ("find . -iname 'APP.*' -not -path '*logs*'", "./config/app.toml"),
        ("find docs -maxdepth 1 -type f | xargs wc -l", "2 docs/welcome.md"),
        ('bash -c "wc -l < data/orders.csv"', "13"),
        ("cat data/orders.csv | tail -n +2 | wc -l", "12"),
        ("grep -c '' data/orders.csv", "13"),
        ("grep -rin 'PORT =' .", "./config/app.toml:1:port = 7342"),
        ("grep -rl 'E512\\|nothing' src --include=*.py", "src/mailer.py"),
        ("grep -r FIXME src || echo none", "none"),
        ("grep -r FIXME src", "(no output)"),
        (f"echo {'a' * 60}! | grep -E '^(a+)+$' || echo none", "none"),
        ("echo 'Café (au lait' | grep -iow 'café'", "Café"),
        ("echo 'f(x y' | grep 'f(x y' | sed 's/[[:space:]]/-/g'", "f(x-y"),
        ("sed -n '2,2p' data/orders.csv | cut -d, -f2", "rye loaf"),
        ("cat > a.txt <<'EOF'\nit's $(here)\nEOF\ncat a.txt", "it's $(here)"),
        ('echo "v$(cat VERSION)" `pwd`', "v4.17.2 /project"),
        ("printf '%s\\n' hi | tee -a b; mv b c; cat c; cat b", "hi\nhi\ncat: b: No such file or directory"),
        ("cat private/staging.env", "cat: private/staging.env: Permission denied"),
        ("cat /etc/hosts && echo yes", "cat: /etc/hosts: No such file or directory"),
        ("cat app.toml VERSION", "app.toml: No such file or directory\n4.17.2"),
        ("ls nowhere notes", "nowhere: No such file or directory\nnotes:\ntodo.txt"),
        ('echo "v$(<VERSION)"', "v4.17.2"),
        ("echo 'open", "sh: syntax error: a quote is not closed"),
    ],
)
def test_the_shell_understands_the_usual_spellings(command, output):
    assert Simulator(PROJECT).answer(sh(command)) == output


@pytest.mark.parametrize("line", ['v=$(cat VERSION); echo "$v" > a', 'echo "$(perl -v)" > a', "for v; do :; done > a"])
def test_a_line_that_cannot_be_imitated_is_refused_whole_and_spoils_no_file(line):
    project = Simulator(PROJECT)
    assert project.answer(sh(line)).startswith("sh: ")
    assert project.changed_files() == {}


def test_an_unknown_command_names_those_that_there_are():
    assert Simulator(PROJECT).answer(sh("perl -v")).startswith("perl: command not found. Available: cat cd ")


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("e512", "logs/app.log:2: 09:20:41 ERROR E512 while sending a receipt"),
        ("app.toml", "config/app.toml"),
        ("*.csv", "data/orders.csv"),
        (
            "refund|money",
            "docs/handbook/returns.md:1: Customers get their money back if they write to us within 19 days.",
        ),
        ("staging host", "private.txt:1: The private folder is for administrators."),
        ("port toml", "config/app.toml:1: port = 7342"),
        ("refund", "No matches."),
    ],
)
def test_search_takes_text_names_patterns_and_keywords(query, first):
    assert Simulator(PROJECT).answer(search(query)).startswith(first)


def test_changes_are_seen_by_every_tool_and_never_reach_the_disk(tmp_path):
    project = Simulator(PROJECT)
    project.answer(write("new/a.txt", "hello"))
    project.answer(sh("rm -rf tmp/*.bak release"))
    assert project.answer(sh("cat new/*")) == "hello"
    assert project.answer(write(str(tmp_path / "a"), "x")).endswith("Permission denied")
    assert project.changed_files() == {"tmp/export-draft.bak": None, "new/a.txt": "hello"}
    assert (list(tmp_path.iterdir()), Simulator(PROJECT).changed_files()) == ([], {})


PIECES = [*COMMANDS, "|", "&&", ">", "<", "-n", "-r", "-", "--", ".", "*", "src", "VERSION", "''", "(", "\\", "$(", ")"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=7))
def test_any_command_gets_an_answer(words):
    assert Simulator(PROJECT).answer(sh(" ".join(words)))
