import os
import shlex
import signal
import socket
import subprocess

import pytest
from click.testing import CliRunner

from reference.commands import commands
from tapbench.cli import main
from tests.support.captures import capture
from tests.support.product import COMMAND, Process, tapbench

HELLO = {"messages": [{"role": "user", "content": "hi"}]}


@pytest.fixture
def fails(upstream, database):
    """Run a line that must end in one line of error, and give its exit status and that line."""

    def run(line):
        words = shlex.split(line.replace("URL", upstream.url))
        done = CliRunner().invoke(main, words, env={"TAPBENCH_DB": str(database)}, catch_exceptions=False)
        assert (done.stdout, done.stderr.count("\n")) == ("", 1), done.output
        return done.exit_code, done.stderr

    return run


@pytest.mark.parametrize("name", ["", *commands()])
def test_an_unknown_flag_points_to_the_help(fails, name):
    status, said = fails(f"{name} --zzz")
    assert (status, said.split(" See ")[1]) == (2, f"`{' '.join(['tapbench', *name.split()])} --help`.\n")


@pytest.mark.parametrize(
    ("line", "status", "part"),
    [
        ("show 99", 1, "there is no exchange 99"),
        ("show '#99' --curl", 1, "there is no exchange 99"),
        ("show x", 2, "'x' is not a whole number"),
        ("finding", 2, "No such command 'finding'. Did you mean 'findings'?"),
        ("verify tools-dropped", 2, "'tools-dropped' is not a fault's number, which `findings` prints"),
        ("findings --dismiss tools-dropped", 2, "'tools-dropped' is not a fault's number"),
        ("show 99999999999999999999", 2, "or less"),
        ("log --id 1,x", 2, "'--id': 'x' is not a whole number"),
        ("log --origin proxi", 2, "'proxi' is not one of"),
        ("log --since banana", 2, "'banana' is not a time"),
        ("log --seed 3", 2, "--seed goes with --sample"),
        ("log --db ''", 2, "'--db': it is empty"),
        ("log --config gone", 2, "cannot read gone"),
        (f"log --db {'x' * 300}", 1, "file name too long"),
        ("findings --format markdown --json", 2, "not both"),
        ("report --run 99", 1, "there is no run 99"),
        ("rate --winner 98 --loser 99", 1, "there is no trial 98"),
        ("rate --exchange 1 --score 6", 2, "5 or less"),
        ("connect", 2, "Choose from: aider"),
        ("doctor URL --timeout nan", 2, "'nan' is not a number of seconds"),
        ("status --to nobody", 2, "no target named 'nobody'"),
        ("import gone", 2, "cannot read gone"),
        ("export -o gone/file", 1, "cannot write gone/file"),
        ("prune --older-than x", 2, "'x' is not a time"),
        ("forget", 2, "say what to forget"),
        ("replay --to URL --min-agreement nan", 2, "'nan' is not a number from 0 to 1"),
        ("replay --to URL --system gone", 2, "cannot read gone"),
        ("ablate 99 --to URL --calls x", 1, "there is no exchange 99"),
        ("ask --to URL --file gone", 2, "cannot read gone"),
        ("bench gone.yaml --to URL", 2, "cannot read gone.yaml"),
        ("bench --from-conversation 1 --json", 2, "only prints a scenario"),
        ("mcp gone", 2, "no battery or file named 'gone'"),
        ("serve --upstream URL --port 0 --no-ui --max-body x", 2, "'x' is not a size"),
        ("ui --ui-port 65536", 2, "65535 or less"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_gets_one_line_and_its_status(fails, db, line, status, part):
    capture(db, HELLO)
    got, said = fails(line)
    assert (got, part in said) == (status, True), said


@pytest.mark.parametrize(
    "line",
    [
        *("log", "show 1", "findings", "report", "rate", "export", "prune --older-than 1d", "forget --id 1"),
        *("replay --to URL", "ablate 1 --to URL --calls x", "ask --resume 1", "bench --from-conversation 1"),
    ],
)
def test_a_command_that_needs_a_database_says_so_and_makes_none(fails, database, line):
    status, said = fails(line)
    assert (status, said.startswith(f"Error: there is no database at {database}."), database.exists()) == (
        1,
        True,
        False,
    )


@pytest.mark.parametrize("line", ["ask hi", "bench smoke"])
def test_a_run_without_a_target_makes_no_database(fails, database, line):
    assert (fails(line)[0], database.exists()) == (2, False)


def test_findings_says_when_it_had_nothing_to_judge(db, database):
    capture(db, HELLO, client="hermes")
    assert tapbench("findings", "--client", "hermes", "--db", database).stderr == ""
    assert tapbench("findings", "--client", "hermse", "--db", database).stderr.startswith("No exchange matches")


def test_an_argument_that_is_not_text_is_wrong_usage(db, database):
    said = tapbench("log", "--client", "caf\udce9", "--db", database, status=2).stderr
    assert said == "Error: an argument is not UTF-8 text. Check your terminal's encoding.\n"


@pytest.mark.parametrize("line", ["log", "show 1 --raw request", "export", "findings --json"])
def test_a_closed_pipe_ends_a_command_quietly_and_a_full_disk_in_one_line(db, database, line):
    def run(output):
        done = subprocess.run([*COMMAND, *line.split(), "--db", database], stdout=output, stderr=subprocess.PIPE)
        os.close(output)
        return done.returncode, done.stderr.decode()

    capture(db, HELLO)
    reading, writing = os.pipe()
    os.close(reading)
    assert run(writing) == (1, "")
    status, said = run(os.open("/dev/full", os.O_WRONLY))
    assert (status, said.count("\n"), said.endswith("no space left on device.\n")) == (1, 1, True), said


@pytest.mark.parametrize("line", ["doctor URL", "status --to URL", "ask hi --to URL", "replay --to URL --dry-run"])
def test_ctrl_c_while_a_server_is_silent_ends_without_a_traceback(db, database, line):
    capture(db, HELLO)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        words = line.replace("URL", f"http://127.0.0.1:{silent.getsockname()[1]}").split()
        with Process(*words, "--db", database) as command, silent.accept()[0]:
            assert command.stop(signal.SIGINT) == 1
    assert command.output.splitlines()[-1].startswith(("Aborted!", "Error: run 1 was interrupted."))
    assert "Traceback" not in command.output


def test_a_run_in_a_scripts_background_still_ends_on_sigterm(database):
    def as_a_background_job():
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    with socket.create_server(("127.0.0.1", 0)) as silent:
        words = ("bench", "smoke", "--to", f"http://127.0.0.1:{silent.getsockname()[1]}", "--db", database)
        with Process(*words, preexec_fn=as_a_background_job) as command, silent.accept()[0]:
            assert command.stop(signal.SIGTERM) == 1
    assert command.output.splitlines()[-1].startswith("Error: run 1 was interrupted.")
