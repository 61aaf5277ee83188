"""/-/sessions: the work that was recorded, with a filter for each column."""

from typing import TypeVar

from datasette import Response

from tapbench.errors import UsageError
from tapbench.store import session_list
from tapbench.store.selection import parse_time
from tapbench.web.visit import Visit

_T = TypeVar("_T")
_FIELDS = ("title", "agent", "model", "since", "until", "turns", "faults", "score", "from")
_FAULTS = {"": None, "open": True, "none": False}
_SCORES = {"": None, "none": 0} | {str(least): least for least in range(1, 6)}
_SOURCES = {"": True, "runs": False, "all": None}


def page(visit: Visit) -> Response:
    form = {name: visit.query.get(name, "").strip() for name in _FIELDS}
    number, problem = visit.number("page") or 1, None
    try:
        found, more = session_list.listed(visit.db, _filters(visit, form), number, visit.site.config.mute)
    except UsageError as error:  # shown beside the form, which keeps what was typed
        found, more, problem = [], False, str(error)
    response = visit.page(
        "sessions.html",
        sessions=found,
        form=form,
        problem=problem,
        newer=visit.address("/-/sessions", _FIELDS, page=number - 1) if number > 1 else None,
        older=visit.address("/-/sessions", _FIELDS, page=number + 1) if more else None,
    )
    response.status = 400 if problem else 200
    return response


def _filters(visit: Visit, form: dict[str, str]) -> session_list.SessionFilters:
    def chosen(name: str, choices: dict[str, _T]) -> _T:
        if form[name] not in choices:
            raise UsageError(f"{name} must be one of {', '.join(filter(None, choices))}.")
        return choices[form[name]]

    return session_list.SessionFilters(
        title=form["title"] or None,
        agent=form["agent"] or None,
        model=form["model"] or None,
        since=parse_time(form["since"]) if form["since"] else None,
        until=parse_time(form["until"]) if form["until"] else None,
        turns=visit.number("turns"),
        has_faults=chosen("faults", _FAULTS),
        score=chosen("score", _SCORES),
        proxied=chosen("from", _SOURCES),
    )
