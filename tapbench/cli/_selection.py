"""The filters that choose exchanges. A command receives them as one `selection`."""

import functools
from collections.abc import Callable
from typing import Any

import click

from tapbench.cli import _values as values
from tapbench.cli._options import refuse, stacked
from tapbench.errors import UsageError


class Filter(click.Option):
    pass


class Filtering(click.Command):
    """A command whose --help lists the filters apart from its own options."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, filters in (("Options", False), ("Filters, which must all hold", True)):
            records = (p.get_help_record(ctx) for p in self.get_params(ctx) if isinstance(p, Filter) == filters)
            with formatter.section(title):
                formatter.write_dl([record for record in records if record])


def _ids(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(values.ID(word, parameter, context) for text in texts for word in text.split(","))


def _merge_into_selection(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(**options: Any) -> Any:
        from tapbench.diagnose.known_codes import check_codes
        from tapbench.store.selection import Selection, parse_time

        flags = {p.name or "": p.opts[0] for p in click.get_current_context().command.params if isinstance(p, Filter)}
        chosen = {name: options.pop(name) for name in flags}
        if empty := next((name for name, value in chosen.items() if value == ""), None):
            raise UsageError(f"{flags[empty]} is empty.")  # an unset shell variable must not widen a removal
        if not chosen["sample"]:
            refuse({"--seed"}, "{} goes with --sample.")
        chosen |= {name: parse_time(chosen[name]) for name in ("since", "until") if chosen[name]}
        check_codes(chosen["findings"], "--finding")
        return function(selection=Selection(**chosen), **options)

    return call


def _repeatable(flag: str, name: str, text: str, **more: Any) -> Any:
    return _filter(flag, name, multiple=True, help=f"{text} Can be repeated.", **more)


_filter = functools.partial(click.option, cls=Filter)
_IDS: dict[str, Any] = {"callback": _ids, "metavar": "ID[,ID]"}
_ORIGINS = click.Choice(["proxy", "replay", "ablate", "bench", "ask", "doctor", "verify"])

selection = stacked(
    _repeatable("--id", "ids", "Only these exchanges.", **_IDS),
    _repeatable("--session", "sessions", "Only these sessions.", **_IDS),
    _repeatable("--conversation", "conversations", "Only these conversations.", **_IDS),
    _repeatable("--run", "runs", "Only those of these runs.", **_IDS),
    _repeatable("--client", "clients", "Only this client's.", metavar="NAME"),
    _repeatable("--upstream", "upstreams", "Only those sent to this server, by name or URL.", metavar="TARGET"),
    _repeatable("--from-model", "models", "Only those asked of or answered by this model.", metavar="NAME"),
    _repeatable("--origin", "origins", "Only the proxy's traffic, or one command's.", type=_ORIGINS),
    _repeatable("--finding", "findings", "Only those with this finding.", type=values.CODE),
    _filter("--since", metavar="TIME", help="Only from this age (2h, 30d) or date (2026-06-10) on."),
    _filter("--older-than", "until", metavar="TIME", help="Only before this age (2h, 30d) or date (2026-06-10)."),
    _filter("--rating", type=values.RATING, help="rated, unrated, won, lost, or a score such as 5, 4+ or 1-2."),
    _filter("--failed", is_flag=True, help="Only those that failed, were cut off, or that the client abandoned."),
    _filter("--where", metavar="SQL", help="A condition on the exchanges table."),
    _filter("--sample", type=values.COUNT, help="A random N of them."),
    _filter("--seed", type=values.SEED, default=0, show_default=True, help="The sample's seed."),
    _filter("--limit", type=values.COUNT, help="Only the newest N."),
    _merge_into_selection,
)
