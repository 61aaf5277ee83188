"""/-/session/ID: where a session's time went, and its timeline."""

from datasette import Response
from markupsafe import Markup

from tapbench.profile import report
from tapbench.profile.figures import profile_of
from tapbench.profile.reading import read_activity
from tapbench.profile.timeline import timeline_html
from tapbench.store import sessions
from tapbench.store.selection import Selection
from tapbench.web.visit import Visit


def page(visit: Visit) -> Response:
    session = sessions.get(visit.db, visit.id)
    activity = read_activity(visit.db, Selection(sessions=(session.id,)))
    profile = profile_of(activity)
    titles = {conversation.id: conversation.title for conversation in session.conversations}
    return visit.page(
        "session.html",
        session=session,
        profile=profile,
        report=report,
        timeline=Markup(timeline_html(activity, titles, "/-/exchange/{}".format)),  # it escapes what was recorded
    )
