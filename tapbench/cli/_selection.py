"""The options that choose exchanges. A command receives them as one `selection`."""

import functools
from collections.abc import Callable
from typing import Any

import click

from tapbench.cli._options import COUNT, ID, stacked


def _ids(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(ID(word.strip().removeprefix("#")) for value in values for word in value.split(","))


def _merge(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(**options: Any) -> Any:
        import dataclasses

        from tapbench.describe.codes import check_codes
        from tapbench.store.selection import Selection, moment

        chosen = {
            field.name: options.pop(field.name) for field in dataclasses.fields(Selection) if field.name in options
        }
        if empty := next((name for name, value in chosen.items() if value == ""), None):
            raise click.UsageError(f"--{empty} is empty.")  # an unset shell variable must not widen a removal
        chosen |= {name: moment(chosen[name]) for name in ("since", "until") if chosen[name]}
        check_codes(chosen["findings"], "--finding")
        return function(selection=Selection(**chosen), **options)

    return call


def selection(model_flag: str = "--model") -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`model_flag` is for commands in which --model names the model to send to."""
    many: dict[str, Any] = {"multiple": True}
    numbers: dict[str, Any] = {"multiple": True, "callback": _ids, "metavar": "N[,N]"}
    return stacked(
        click.option("--id", "ids", **numbers, help="Only these exchanges."),
        click.option("--client", "clients", **many, metavar="NAME", help="Only this client's."),
        click.option(
            model_flag, "models", **many, metavar="NAME", help="Only those asked of or answered by this model."
        ),
        click.option("--conversation", "conversations", **numbers, help="Only these conversations."),
        click.option("--run", "runs", **numbers, help="Only those of these runs."),
        click.option("--origin", "origins", **many, metavar="KIND", help="Only `proxy` traffic, or one kind of run's."),
        click.option("--since", metavar="TIME", help="From this age (2h, 30d) or date (2026-06-10) on."),
        click.option("--until", metavar="TIME", help="Before this age or date."),
        click.option("--finding", "findings", **many, metavar="CODE", help="Only those with this finding."),
        click.option("--rating", metavar="RATING", help="rated, unrated, won, lost, or a score such as 5, 4+ or 1-2."),
        click.option("--failed", is_flag=True, help="Only those that failed, were cut or were left."),
        click.option("--where", metavar="SQL", help="A condition on the exchanges table."),
        click.option("--sample", type=COUNT, metavar="N", help="A random N of them."),
        click.option("--seed", type=int, default=0, metavar="S", help="The sample's seed."),
        click.option("--limit", type=COUNT, metavar="N", help="Only the newest N."),
        _merge,
    )
