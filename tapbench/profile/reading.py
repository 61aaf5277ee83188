"""Reads what a profile needs from the database, in a few queries and without any request's body."""

from tapbench.profile.figures import Activity
from tapbench.profile.tool_use import next_requests
from tapbench.store import cache_misses, prompts, sessions, timings
from tapbench.store.database import Db
from tapbench.store.selection import Selection


def read_activity(db: Db, selection: Selection) -> Activity:
    requests = timings.timed_requests(db, selection)
    following = {earlier: request.id for earlier, request in next_requests(requests).items()}
    return Activity(
        requests,
        cache_misses.of_exchanges(db, [request.id for request in requests]),
        timings.sized_calls(db, {r.id: following.get(r.id) for r in requests if r.tool_calls_count}),
        {each: prompts.load_tools(db, each) for each in {request.tool_list_id for request in requests} if each},
        timings.lost_parts(db, [request.id for request in requests if request.tool_list_id]),
    )


def or_latest_session(db: Db, selection: Selection) -> Selection:
    """Return the selection, or the latest session if it has no filter. Raise NotFound for an unknown session."""
    for session_id in selection.sessions:
        sessions.get(db, session_id)
    latest = None if selection.filters() else sessions.latest_id(db)
    return Selection(sessions=(latest,)) if latest else selection
