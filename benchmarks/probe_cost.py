"""`make bench-probes`: the time that probes add to a 30-turn conversation on a real llama-server and a real Ollama.

The same conversation goes through `tapbench serve` with probes and with --no-probe, in the order ABBA, so that drift
in the machine's speed cancels. Each run opens with its own number, so none finds its prompt in the cache.
Exits with 1 if probes add 2% or more.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import click

from tapbench.output.document import Table, as_text
from tests.support.llama import WEATHER, WITH_TOOLS, llama_server
from tests.support.product import Proxy, rows
from tests.support.real_servers import go_template, ollama

_CONTEXT = 8192
_AIM = 0.02
_REPORT = "Cloud at first, then sleet from the west, and a gale on the coast by the evening. " * 3
_SERVERS = {
    "llama-server": lambda: llama_server("135M", "-t", 1, *WITH_TOOLS, context=_CONTEXT),
    "Ollama": lambda: ollama(go_template(), OLLAMA_CONTEXT_LENGTH=str(_CONTEXT)),
}


def _next_messages(turn: int) -> list[dict[str, object]]:
    """Script what follows a turn, so that every run sends the same prompts: two calls, and then a new question."""
    if turn % 3 == 2:
        return [{"role": "assistant", "content": "Sleet."}, {"role": "user", "content": f"And in town {turn}?"}]
    function = {"name": "get_weather", "arguments": f'{{"city": "Town {turn}"}}'}
    call = {"id": f"call_{turn}", "type": "function", "function": function}
    result = {"role": "tool", "tool_call_id": call["id"], "content": f"Town {turn}: {_REPORT}"}
    return [{"role": "assistant", "content": "", "tool_calls": [call]}, result]


def _converse(url: str, run: int, turns: int, *, probes: bool) -> tuple[float, int]:
    """Return a conversation's seconds, and how many of its requests were rendered."""
    messages = [
        {"role": "system", "content": f"{run:03} Be brief."},
        {"role": "user", "content": "How is the weather?"},
    ]
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder, "probes.db")
        with Proxy(database, url, flags=[] if probes else ["--no-probe"]) as proxy:
            started = time.perf_counter()
            for turn in range(turns):
                proxy.chat(messages, tools=[WEATHER], temperature=0, max_tokens=32).raise_for_status()
                messages += _next_messages(turn)
            seconds = time.perf_counter() - started
        [(proved, rendered)] = rows(database, "select count(proof), count(prompt) from probes")
    if proved != turns * probes:
        raise click.ClickException(f"the run does not count: {proved} of {turns} requests have a proof.")
    return seconds, rendered


@click.command(help=__doc__)
@click.option("--turns", default=30, show_default=True)
@click.option("--rounds", default=2, show_default=True, help="Each round is four conversations.")
def main(turns: int, rounds: int) -> None:
    table, missed = [], False
    for name, start in _SERVERS.items():
        seconds: dict[bool, list[float]] = {True: [], False: []}
        with start() as url:
            _converse(url, 0, 1, probes=False)  # loads the model
            for run, probes in enumerate((True, False, False, True) * rounds, 1):
                taken, rendered = _converse(url, run, turns, probes=probes)
                seconds[probes].append(taken)
        with_probes, without = statistics.median(seconds[True]), statistics.median(seconds[False])
        added, spread = with_probes / without - 1, (max(seconds[False]) - min(seconds[False])) / without
        missed |= added >= _AIM
        table.append(
            (name, f"{without:.1f} s", f"{spread:.1%}", f"{with_probes:.1f} s", f"{added:+.1%}", str(rendered))
        )
    print(as_text([Table(("server", "without", "its range", "with probes", "added", "requests rendered"), table)]))
    sys.exit(missed)


if __name__ == "__main__":
    main()
