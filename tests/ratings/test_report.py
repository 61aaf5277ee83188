import csv
import json

from tapbench import ratings
from tapbench.ratings import report
from tapbench.store.runs import Result
from tests.support.bakeoffs import ANSWERS, finished_run, side_of, vote_for
from tests.support.captures import capture
from tests.support.product import tapbench
from tests.support.upstream import chat_reply


def only(db, **filters):
    [category] = report.build(db, **filters).categories
    return category


def test_each_tag_is_a_category_and_so_are_untagged_prompts_and_rated_replays(db):
    finished_run(db, tags=["coding", "python"])
    finished_run(db)
    finished_run(db, kind="bench")
    replay = finished_run(db, kind="replay")
    vote_for(db, "hermes", 2)
    ratings.vote(db, ratings.next_pair(db, "ann", run_id=replay).key, "a", "ann")
    assert [(c.category, c.votes) for c in report.build(db).categories] == [
        ("coding", 1),
        ("python", 1),
        ("run:replay", 1),
        ("untagged", 1),
    ]
    assert only(db, tag="#Coding").category == "coding"


def test_prompts_of_separate_runs_are_separate_evidence_but_more_raters_are_not(db):
    finished_run(db, tags=["raters"])
    for rater in "abcdefghij":
        vote_for(db, "hermes", rater=rater)
    for _ in range(10):
        finished_run(db, tags=["runs"])
        vote_for(db, "hermes")
    assert [(c.votes, c.best) for c in report.build(db).categories] == [(10, None), (10, "hermes")]


def test_a_tie_is_half_a_win_and_a_contender_that_only_failed_is_listed(db):
    results = {"opencode": Result("timeout", latency_ms=9), "hermes": Result(answer=ANSWERS["hermes"], cost_usd=0.02)}
    finished_run(db, 2, ANSWERS, results=results)
    vote_for(db, "hermes")
    ratings.vote(db, ratings.next_pair(db, "ann").key, "tie", "ann")
    ratings.score_trial(db, 1, 4, "ann")
    found = only(db)
    assert [(r.name, r.win_rate and r.win_rate.value, r.mean_score, r.failures) for r in found.contenders] == [
        ("hermes", 0.75, 4, 0),
        ("openclaw", 0.25, None, 0),
        ("opencode", None, None, 2),
    ]
    assert [row.mean_cost_usd for row in found.contenders] == [0.02, None, None]
    assert found.notes == ("opencode is not ranked: no votes against the others.",)


def test_three_contenders_get_bradley_terry_strengths(db):
    finished_run(db, 12, ANSWERS)
    while pair := ratings.next_pair(db, "ann"):
        better = next(name for name, answer in ANSWERS.items() if answer in (pair.a, pair.b))
        ratings.vote(db, pair.key, side_of(pair, better), "ann")
    found = only(db)
    assert found.best == "hermes"
    first, middle, last = (row.strength.value for row in found.contenders)
    assert first > round(middle) == 1000 > last


def test_wins_under_earlier_settings_do_not_make_a_contender_the_best(db):
    finished_run(db, 12, model="old")
    vote_for(db, "hermes", 12)
    assert only(db).best == "hermes"
    finished_run(db, model="new")
    vote_for(db, "openclaw")
    found = only(db)
    assert found.best is None
    assert {row.name: row.votes for row in found.contenders} == {
        "hermes": 1,
        "openclaw": 1,
        "hermes (version 1)": 12,
        "openclaw (version 1)": 12,
    }
    assert found.notes[0].startswith("hermes (version 1) had other settings.")


def test_a_changed_served_model_is_set_apart_and_a_failure_stays_with_the_last_seen(db):
    finished_run(db, 3, ["hermes"])
    for trial, model in ((1, "qwen"), (2, "gemma")):
        capture(db, {"messages": []}, chat_reply("x", model=model), trial_id=trial, origin="ask")
    found = only(db)
    assert [(row.name, row.trials) for row in found.contenders] == [("hermes", 2), ("hermes (version 1)", 1)]
    assert found.notes[0].startswith("hermes (version 1) was served by qwen, not by gemma.")


def test_days_leave_out_older_prompts_and_the_trend_has_a_point_a_week(db):
    finished_run(db)
    vote_for(db, "hermes")
    db.execute("update runs set started_at = '2020-01-01T00:00:00.000Z'")
    finished_run(db)
    vote_for(db, "openclaw")
    assert [(p.week, p.contender, p.win_rate.value) for p in only(db).trend[:2]] == [
        ("2019-12-30", "hermes", 1),
        ("2019-12-30", "openclaw", 0),
    ]
    assert (only(db, days=7).votes, only(db, days=2**31).votes) == (1, 2)


def test_in_csv_a_formula_stays_text_and_an_unknown_figure_is_empty(db, database):
    finished_run(db, tags=["=1+1"])
    first = next(csv.DictReader(tapbench("report", "--format", "csv", "--db", database).stdout.splitlines()))
    assert [first[name] for name in ("category", "mean_cost_usd", "median_latency_ms")] == ["'=1+1", "", "4321"]


def test_a_run_is_printed_again_with_its_names_hidden_until_it_is_rated(db, database):
    finished_run(db)
    for form in ("table", "markdown", "json"):
        printed = tapbench("report", "--run", 1, "--format", form, "--db", database).stdout
        assert "Take the bus." in printed
        assert not any(word in printed for word in ("hermes", "openclaw", "4321", "4.3 s", "trial"))
    vote_for(db, "hermes", rater=ratings.default_rater())
    [prompt] = json.loads(tapbench("report", "--run", 1, "--json", "--db", database).stdout)["prompts"]
    assert {side["identity"]["contender"]: side["answer"] for side in prompt["answers"]} == {
        "hermes": "Take the train.",
        "openclaw": "Take the bus.",
    }


def test_a_note_without_a_score_survives_export_and_the_report_holds_back_one_that_would_spoil_a_vote(db, database):
    finished_run(db)
    vote_for(db, "hermes", rater=ratings.default_rater())
    tapbench("rate", "--trial", 1, "--note", "clear", "--rater", "ann", "--db", database)
    finished_run(db)
    ratings.note_on_trial(db, 3, "ann", "a spoiler")
    tapbench("export", "--db", database, "-o", "all.jsonl")
    tapbench("import", "all.jsonl", "--db", "copy.db")
    assert tapbench("report", "--db", "copy.db").stdout.endswith(
        "ann on hermes, in run 1, “Question 1?”:\nclear\n\n1 note is hidden until you have voted on the same answers.\n"
    )
