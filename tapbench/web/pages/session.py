"""/-/session/ID: a session's transcript, where its time went, and its timeline. `?at=EXCHANGE` picks the page."""

from datasette import Response
from markupsafe import Markup

from tapbench.describe.session_pages import session_stretch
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
    stretch = session_stretch(visit.db, session, visit.number("at") or 0, visit.site.config.mute)
    visit.mark_revealed(stretch.trial_ids)
    return visit.page(
        "session.html",
        session=session,
        stretch=stretch,
        profile=profile,
        report=report,
        timeline=Markup(timeline_html(activity, titles, "/-/exchange/{}".format)),  # it escapes what was recorded
    )
