"""Makes a contender of each combination of a target's `vary` values, and finds a stored one's command again."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence

from tapbench.config import Config, Target, Values, parse_values
from tapbench.errors import UsageError

MAX_VARIANTS = 64
_PLACEHOLDER = re.compile(r"(?<![{$])\{([A-Za-z_]\w*)\}")


def variants_of(targets: Sequence[Target], vary: Sequence[str] = (), models: Sequence[str] = ()) -> list[Target]:
    """Return every variant of these targets. `vary` and `models` are the values of --vary and --model."""
    given: dict[str, tuple[str, ...]] = {}
    for text in vary:
        name, values = parse_values(text)
        given[name] = tuple(dict.fromkeys((*given.get(name, ()), *values)))
    if models:
        given["model"] = tuple(dict.fromkeys((*given.get("model", ()), *models)))
    if given and not targets:
        raise UsageError(f"{'--model' if models else '--vary'} applies to the --to targets, and there is none.")
    if unused := given.keys() - {"model"} - {name for target in targets for name in _placeholders(target)}:
        name = min(unused)
        raise UsageError(
            f"--vary {name} changes nothing: no target has {{{name}}} in its start, command, env or model."
        )
    found = [variant for target in targets for variant in _variants(target, given)]
    names = [variant.name for variant in found]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"target {twice} is given twice.")
    return found


def only_variant(target: Target, models: Sequence[str] = ()) -> Target:
    """Return the target's one variant, for a command that works on one server."""
    first, *others = variants_of([target], models=models)
    if len(set(models)) > 1:
        raise UsageError("this command takes one --model.")
    if others:
        raise UsageError(f"target {target.name} has {len(others) + 1} variants. Name one, such as '{first.name}'.")
    return first


def from_settings(stored: Target, config: Config) -> Target:
    """Return a run's target with the command and environment that the user's settings give it now.

    A server's command line is never taken from the database, and the values of `env` are not stored there.
    """
    if not (stored.start or stored.env):
        return stored
    variant = stored.variant or {}
    name = stored.own_name.removesuffix(_suffix(variant))
    if name not in config.targets:
        raise UsageError(f"its command comes only from your settings, which have no target {name}. Give --config.")
    now = dataclasses.replace(_filled(config.targets[name], variant), model=stored.model)
    if any(now.settings().get(key) != stored.settings().get(key) for key in ("start", "command", "env", "cwd")):
        raise UsageError(f"target {name} has changed in {config.path} since this run began. Start a new run.")
    return dataclasses.replace(stored, env=now.env)


def with_port(target: Target, port: int) -> Target:
    """Return a started target as it runs on this port."""
    return dataclasses.replace(_filled(target, {"port": str(port)}), url=f"http://127.0.0.1:{port}")


def _variants(target: Target, given: Values) -> Iterator[Target]:
    used = _placeholders(target)
    choices = {**(target.vary or {}), **{name: given[name] for name in given if name in used or name == "model"}}
    choices |= {name: (value,) for name, value in (target.variant or {}).items()}
    if unused := choices.keys() - used - {"model"}:
        name = min(unused)
        raise UsageError(
            f"target {target.name} varies {name}, and has no {{{name}}} in its start, command, env or model."
        )
    if missing := set(_PLACEHOLDER.findall(" ".join(target.start or ()))) - choices.keys() - {"port"}:
        name = min(missing)
        raise UsageError(
            f"target {target.name} has no value for {{{name}}}. Give one in its vary, or --vary {name}=A,B."
        )
    if (count := math.prod(map(len, choices.values()))) > MAX_VARIANTS:
        raise UsageError(f"target {target.name} has {count:,} variants, and the limit is {MAX_VARIANTS}.")
    base = target.name.removesuffix(_suffix(target.variant or {}))
    if "model" not in used and len(choices.get("model", ())) == 1 and "model" not in (target.variant or {}):
        target = dataclasses.replace(target, model=choices.pop("model")[0])  # one --model needs no name of its own
    for combination in itertools.product(*choices.values()):
        variant = dict(zip(choices, combination, strict=True))
        filled = _filled(target, variant)
        model = variant.get("model", filled.model)
        yield dataclasses.replace(filled, name=base + _suffix(variant), model=model, vary=None, variant=variant or None)


def _suffix(variant: Mapping[str, str]) -> str:
    return "[" + ",".join(f"{name}={value}" for name, value in variant.items()) + "]" if variant else ""


def _placeholders(target: Target) -> set[str]:
    texts = (*(target.start or ()), *(target.command or ()), *(target.env or {}).values(), target.model or "")
    return set(_PLACEHOLDER.findall(" ".join(texts)))


def _filled(target: Target, values: Mapping[str, str]) -> Target:
    """Put values in for their placeholders. An argument that is only a placeholder with an empty value is left out."""

    def fill(text: str) -> str:
        return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), text)

    def arguments(words: Sequence[str] | None) -> tuple[str, ...] | None:
        return tuple(fill(word) for word in words if fill(word) or not word) if words else None

    return dataclasses.replace(
        target,
        start=arguments(target.start),
        command=arguments(target.command),
        env=target.env and {name: fill(value) for name, value in target.env.items()},
        model=target.model and fill(target.model),
    )
