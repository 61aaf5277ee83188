"""/-/report: the recommendation for each category, and how the win rates moved from week to week."""

from datetime import date, timedelta

from datasette import Response

from tapbench.output.text import percent
from tapbench.ratings import report as standings
from tapbench.ratings.history import history
from tapbench.store.past_ratings import RatingFilter
from tapbench.web.charts import Chart, chart
from tapbench.web.visit import Visit

_DEFAULT_DAYS = 90


def page(visit: Visit) -> Response:
    days = visit.number("days") if "days" in visit.query else _DEFAULT_DAYS
    found = standings.build(visit.db, days or None)
    categories = [
        (c, standings.verdict(c), [(row.name, row.win_rate) for row in c.contenders], _trend(c), standings.details(c))
        for c in found.categories
    ]
    past = history(visit.db, visit.rater, RatingFilter(since=standings.start_of(days)))
    return visit.page("report.html", report=found, categories=categories, past=past)


def _trend(category: standings.Category) -> Chart | None:
    if not category.trend:
        return None
    first, last = (date.fromisoformat(category.trend[at].week) for at in (0, -1))
    weeks = [str(first + timedelta(weeks=at)) for at in range((last - first).days // 7 + 1)]
    rates = {(point.contender, point.week): point.win_rate.value for point in category.trend}
    series = {row.name: [rates.get((row.name, week)) for week in weeks] for row in category.contenders}
    return chart("Win rate by week", weeks, series, percent, top=1)
