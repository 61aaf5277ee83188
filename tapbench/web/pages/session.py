"""/-/session/ID: a session's transcript, where its time went, and its timeline. `?at=EXCHANGE` picks the page."""

import io

from datasette import Response
from markupsafe import Markup

from tapbench.describe.session_pages import session_stretch
from tapbench.errors import UsageError
from tapbench.profile import report
from tapbench.profile.figures import profile_of
from tapbench.profile.reading import read_activity
from tapbench.profile.timeline import timeline_html
from tapbench.store import exchanges, sessions
from tapbench.store.selection import Selection, selected_ids
from tapbench.transfer.exporting import export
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


def download(visit: Visit) -> Response:
    """Return the session as a file to save. It is not sent as a page, so it never opens under this origin."""
    form = visit.query.get("format")
    if form not in ("html", "har"):
        raise UsageError("format must be html or har.")
    selection, out = Selection(sessions=(sessions.get(visit.db, visit.id).id,)), io.BytesIO()
    visit.mark_revealed(exchanges.get(visit.db, each).trial_id for each in selected_ids(visit.db, selection))
    export(visit.site.database, selection, out, "html" if form == "html" else "har", scrubbed="scrub" in visit.query)
    headers = {"content-disposition": f'attachment; filename="session-{visit.id}.{form}"'}
    return Response(out.getvalue(), headers=headers, content_type="application/octet-stream")
