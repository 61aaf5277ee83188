"""`make bench-probes`: the time that probes add to a 30-turn conversation on a real llama-server and a real Ollama.

Two conversations differ by more than 2% on a shared machine, so this does not compare them. A second proxy, between
tapbench and the server, times every probe. Their sum is the most that they can add, as if each held up the conversation
for its whole length. The tokens read show whether they cost the prompt cache anything, against a run with --no-probe.
Exits with 1 if probes take 2% of the conversation's time or more, or cost a token.
"""

import sys
import tempfile
import time
from pathlib import Path

import click

from tapbench.output.document import Table, as_text
from tapbench.output.text import number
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


def _converse(url: str, run: int, turns: int, *, probes: bool) -> tuple[float, int, float, int | None]:
    """Return a conversation's seconds, the number and the seconds of its probes, and the tokens that it had cached."""
    # Each run opens with its own number, so that none finds its prompt in the cache.
    messages: list[dict[str, object]] = [
        {"role": "system", "content": f"{run:03} Be brief."},
        {"role": "user", "content": "How is the weather?"},
    ]
    with tempfile.TemporaryDirectory() as folder:
        database, timed = Path(folder, "probes.db"), Path(folder, "timed.db")
        with (
            Proxy(timed, url, flags=["--no-probe", "--record-all"]) as timer,
            Proxy(database, timer.url, flags=[] if probes else ["--no-probe"]) as proxy,
        ):
            started = time.perf_counter()
            for turn in range(turns):
                proxy.chat(messages, tools=[WEATHER], temperature=0, max_tokens=32).raise_for_status()
                messages += _next_messages(turn)
            seconds = time.perf_counter() - started
        [(proved,)] = rows(database, "select count(proof) from probes")
        [(cached,)] = rows(database, "select sum(cached_tokens) from exchanges where previous_id is not null")
        [(count, probe_ms)] = rows(
            timed, "select count(*), total(latency_ms) from exchanges where client not like 'python-%'"
        )
    if proved != turns * probes:
        raise click.ClickException(f"the run does not count: {proved} of {turns} requests have a proof.")
    return seconds, count, probe_ms / 1000, cached


@click.command(help=__doc__)
@click.option("--turns", default=30, show_default=True)
def main(turns: int) -> None:
    table, missed = [], False
    for name, start in _SERVERS.items():
        with start() as url:
            _converse(url, 0, 1, probes=False)  # loads the model
            seconds, count, probe_s, cached = _converse(url, 1, turns, probes=True)
            without_s, _, _, cached_without = _converse(url, 2, turns, probes=False)
        missed |= probe_s / seconds >= _AIM or cached != cached_without
        times = (f"{seconds:.1f} s", f"{without_s:.1f} s", str(count), f"{probe_s:.2f} s", f"{probe_s / seconds:.2%}")
        table.append((name, *times, f"{number(cached)} and {number(cached_without)}"))
    columns = ("server", "with probes", "without", "probes", "their time", "share", "cached tokens, with and without")
    print(as_text([Table(columns, table)]))
    sys.exit(missed)


if __name__ == "__main__":
    main()
