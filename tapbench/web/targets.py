"""The targets that a page or an API request may name: those in the settings or, with none, the proxy's upstreams."""

from collections.abc import Collection, Mapping, Sequence

from tapbench.config import Target
from tapbench.errors import UsageError
from tapbench.runs.started.variants import variants_of
from tapbench.store import run_list
from tapbench.validation import suggestion
from tapbench.web.visit import Visit


def offered(visit: Visit) -> Mapping[str, Target]:
    """Return the targets by name. An upstream is asked for the model that its clients last asked for."""
    return visit.site.config.targets or {
        name: Target(name, url, run_list.latest_model(visit.db, name)) for name, url in visit.site.upstreams.items()
    }


def named_targets(visit: Visit, names: Sequence[str]) -> list[Target]:
    targets = offered(visit)
    what = "target in tapbench.toml" if visit.site.config.targets or not targets else "name of this proxy's upstreams"
    return variants_of([targets[name] for name in known_names(names, targets, what)])


def known_names(names: Sequence[str], known: Collection[str], what: str) -> Sequence[str]:
    for name in names:
        if name not in known:
            raise UsageError(f"{name!r} is not a {what}.{suggestion(name, known)}")
    return list(dict.fromkeys(names))
