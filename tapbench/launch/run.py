"""One launch from start to end: find the model, start the proxy, run the agent, and sum up."""

import contextlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tapbench.agents.interface import Connection, Surroundings
from tapbench.agents.prepare import labelled_url, prepare, users_key, write_files
from tapbench.agents.registry import agent_named, program_name
from tapbench.agents.writing import take_option
from tapbench.certificates import check_certificates
from tapbench.config import Config, Target
from tapbench.describe.findings import at_least
from tapbench.diagnose.observation import Severity
from tapbench.errors import UsageError
from tapbench.launch.background import BackgroundProxy, Listening, ProxyOptions, ProxyOrder
from tapbench.launch.foreground import Ending, run_in_foreground
from tapbench.launch.summary import Recorded, read_recorded, silence_lines, summary_lines
from tapbench.output.commands import pasteable
from tapbench.output.progress import working
from tapbench.output.text import counted, safe
from tapbench.runs.agents.model_choice import ANY_MODEL, Choice, choose_model
from tapbench.store import exchanges
from tapbench.store.database import connect, opened, timestamp
from tapbench.store.selection import Selection, selected_ids


@dataclass(frozen=True, slots=True)
class Launch:
    command: Sequence[str]
    database: Path
    config: Config
    options: ProxyOptions
    upstreams: Sequence[str] = ()
    playback: bool = False
    model: str | None = None
    context: int | None = None
    client: str | None = None
    fail_on: Severity | None = None


def run_launch(launch: Launch, proxy: BackgroundProxy) -> Ending:
    """Run the command behind the proxy. Its own failure decides the status, and otherwise the gate does."""
    word, *arguments = launch.command
    if (program := shutil.which(word)) is None:
        raise UsageError(f"cannot run {word}: there is no such program, or it may not be run.")
    name = program_name(word)
    agent, client = agent_named(name), launch.client or name
    own_model, arguments = take_option(arguments, agent.model_flags)
    if launch.model and own_model and launch.model not in (own_model, own_model.partition("/")[2]):
        raise UsageError(f"--model says {launch.model}, and the command says {own_model}. Give only one of them.")
    targets, started_at = launch.config.targets_for(launch.upstreams), timestamp()
    key = targets[0].api_key() if targets else None
    check_certificates(target.url for target in targets)
    if launch.database.is_file():  # a migration shows its progress now, before the agent has the terminal
        connect(launch.database, create=not launch.playback).close()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="tapbench-launch-", ignore_cleanup_errors=True))
        targets = _with_server_started(targets, launch, stack)
        around = Surroundings(Path(folder), os.environ)
        choice = _choose(launch, targets, client, launch.model or own_model, key or users_key(agent, os.environ))
        urls = {} if launch.playback else {each.name: _url_of(each) for each in targets or [choice.upstream]}
        listening = proxy.listen(ProxyOrder(launch.database, launch.config.path, launch.options, urls, around.folder))
        connection = Connection(labelled_url(listening.url, client), choice.model, choice.context, key)
        invocation = prepare(agent, connection, around, [word, *arguments])
        write_files(invocation)
        _say(_banner(launch, client, choice, listening))
        started = time.monotonic()
        ending = run_in_foreground(invocation.arguments, program, invocation.environment, proxy.watch_agent)
        elapsed_ms = (time.monotonic() - started) * 1000
        # Before a started server stops, since the recorder still asks it.
        is_whole = proxy.stop_and_explain(launch.database, lambda line: _say([f"tapbench: {line}"]))
    _say(proxy.printed())
    if not (is_whole or proxy.was_hurried):
        _say(
            ["tapbench: the proxy did not end cleanly, so the agent may have lost its model, and this may be partial."]
        )
    if listening.writer is None:
        return ending
    recorded = read_recorded(launch.database, launch.config, listening.writer, started_at)
    if recorded.totals.generations:
        _say(summary_lines(recorded, elapsed_ms))
    elif is_whole and not recorded.lost:
        _say(silence_lines(agent, name, connection, ending.status, recorded.totals.other_requests))
    if recorded.lost:
        _say(
            [f"tapbench: {counted(recorded.lost, 'exchange')} went unrecorded, and so unchecked: {pasteable('status')}"]
        )
    if failure := _gate_failure(launch.fail_on, recorded, is_whole):
        _say([f"Error: {failure}"])
    return Ending(1) if failure and not ending.status else ending


def _with_server_started(targets: Sequence[Target], launch: Launch, stack: contextlib.ExitStack) -> list[Target]:
    """Start the server of the upstream that has a `start`, until the stack is closed."""
    if not any(target.start for target in targets):
        return list(targets)
    from tapbench.runs.started.server import serving
    from tapbench.runs.started.variants import only_variant

    if sum(bool(target.start) for target in targets) > 1:
        raise UsageError("only one --upstream can have a start, since started servers share one GPU.")
    return [
        stack.enter_context(serving(only_variant(target), launch.database, lambda line: _say(line.splitlines())))
        for target in targets
    ]


def _choose(launch: Launch, targets: Sequence[Target], client: str, model: str | None, key: str | None) -> Choice:
    if launch.playback:
        with opened(launch.database) as db:
            latest = selected_ids(db, Selection(clients=(client,), generation=True, limit=1))
            recorded = exchanges.get(db, latest[0]).model if latest else None
        return Choice(Target("the recording"), model or recorded or ANY_MODEL, launch.context)

    with working("tapbench: asking the server for its models") as now_doing:

        def on_load(name: str) -> None:
            _say([f"tapbench: loading {name}, since the server knows its context only then. --context skips this."])
            now_doing(f"tapbench: still loading {name}")

        return choose_model(targets[0] if targets else None, model, launch.context, key, on_load)


def _url_of(target: Target) -> str:
    endpoint = target.endpoint
    return endpoint.root + ("/v1" if endpoint.has_v1 else "")


def _banner(launch: Launch, client: str, choice: Choice, listening: Listening) -> Iterator[str]:
    context = f", with a context of {choice.context:,}" if choice.context else ""
    yield f"tapbench: {client} -> {choice.model} at {choice.upstream.url or choice.upstream.name}{context}"
    yield from (f"  {note}" for note in choice.notes)
    if listening.exposed:
        yield f"  Listening on {launch.options.host}: anyone who can reach this port can use it."
    if listening.browse:
        yield f"Browse    {listening.browse}"


def _gate_failure(fail_on: Severity | None, recorded: Recorded, is_whole: bool) -> str | None:
    if fail_on is None:
        return None
    if count := at_least(recorded.causes, fail_on):
        return f"{counted(count, 'finding')} at or above --fail-on {fail_on}."
    if recorded.lost or not (is_whole and recorded.totals.generations):
        return "--fail-on cannot pass a run whose requests it has not seen."
    return None


def _say(lines: Iterable[str]) -> None:
    with contextlib.suppress(OSError):  # the terminal may have closed, and the agent's status still counts
        for line in lines:
            print(safe(line), file=sys.stderr, flush=True)
