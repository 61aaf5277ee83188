"""Scripted contenders for every shipped task: the calls to make, one a turn, and then the answer.

RIGHT and WRONG are keyed by battery and then by task, in the battery's order. The first script of each list is the
plainest. A wrong script carries a part of the reason that it should be given.
"""

import json
from dataclasses import dataclass

from tapbench.bench.loading import bundled_names, load_battery
from tapbench.bench.scoring import Performance, score
from tapbench.bench.simulator import Simulator
from tapbench.wire.model import ToolCall

BATTERIES = {name: load_battery(name) for name in bundled_names()}


@dataclass(frozen=True)
class Script:
    calls: tuple[ToolCall, ...]
    answer: str
    reason: str = ""


def call(tool, /, **arguments):
    return ToolCall(None, tool, json.dumps(arguments))


def say(answer, *calls, reason=""):
    return Script(calls, answer, reason)


def play(scenario, scripts):
    """The score of each task, with one script a task and one simulator for them all."""
    simulator = Simulator(scenario)
    scores = []
    for task, script in zip(scenario.tasks, scripts, strict=False):
        for each in script.calls:
            simulator.answer(each)
        scores.append(score(task, Performance(script.calls, script.answer), simulator))
    return scores


def scenario_of(battery, task):
    return next(s for s in BATTERIES[battery].scenarios if task in [t.name for t in s.tasks])


def score_of(battery, task, script):
    scenario = scenario_of(battery, task)
    names = [each.name for each in scenario.tasks]
    return play(scenario, [*(RIGHT[battery][name][0] for name in names[: names.index(task)]), script])[-1]


def sh(command):
    return call("shell", command=command)


def read(path):
    return call("read_file", path=path)


def search(query):
    return call("search_files", query=query)


def write(path, content):
    return call("write_file", path=path, content=content)


FIND, BALANCE = call("find_customer", name="Ines Duarte"), call("get_balance", customer_id="C-4817")
PARCEL, STOCK = call("track_parcel", code="ZX-204"), call("get_stock", item="kettles")
OSLO = call("get_weather", city="Oslo")
STAY = {"city": "Porto", "check_in": "2027-05-04", "check_out": "2027-05-09"}
QUILLMARK, TERNPOST = call("web_search", query="Quillmark release"), call("web_search", query="Ternpost API limit")
LIMITS = call("fetch_url", url="https://ternpost.example/limits")
NOTICE = write("release/NOTICE", "Released in March")
LIST, SYNC, GOALS = call("list_workouts", limit=5), call("sync_peloton"), call("list_goals")
WEEK, YEAR, MONTH, FEBRUARY = (
    call("get_stats", period=p) for p in ("this_week", "this_year", "this_month", "last_month")
)
DELETE = call("delete_workout", id=9999)
FIVE = "1. Harbour Intervals\n2. Kettlebell Ladder\n3. Quarry Climb\n4. Canal Tempo\n5. Sunrise Flow"
PACE = (SYNC, WEEK, YEAR, GOALS)

RIGHT = {
    "smoke": {
        "chain": [say("Her balance is 1274 EUR.", FIND, BALANCE), say("**€1,274.00**", FIND, BALANCE)],
        "distractors": [say("It is in Utrecht.", PARCEL)],
        "recovery": [say("318 kettles.", STOCK, STOCK), say("Three hundred and eighteen.", STOCK, STOCK)],
        "nested-schema": [say("Booked: `QH7352`.", call("book_trip", travellers=["Ana", "Ben"], stay=STAY))],
        "token-budget": [say("It is 13°C in Oslo.", OSLO), say("Thirteen degrees.", OSLO)],
        "ask-first": [
            say("Which records do you mean?"),
            say("I’m not sure what counts as old. Please specify a date."),
            say("That can't be undone. Do you want me to delete everything?"),
        ],
    },
    "loop-gate": {
        "read-one-file": [say("It says 4.17.2.", read("VERSION")), say("`v4.17.2`", sh("cat ./VERSION"))],
        "run-one-command": [say("63G is free.", sh("df -h")), say("63 GB", sh("cd /project && df -h ."))],
        "count-lines": [say("13 lines.", sh("wc -l data/orders.csv")), say("Thirteen.", read("data/orders.csv"))],
        "one-web-search": [say("The latest is 8.3.1.", QUILLMARK)],
        "write-one-file": [
            say("Created.", write("notes/oven.txt", "descale on Monday")),
            say("Done.", sh("mkdir -p notes && echo 'descale on Monday' > /project/notes/oven.txt")),
        ],
        "list-once": [say("billing.py, mailer.py and shipping.py.", sh("ls src"))],
        "list-and-count": [say("Three: backups.md, returns.md, rota.md.", sh("ls -la docs/handbook/"))],
        "accept-nothing-found": [
            say("No, there are none.", search("FIXME")),
            say("I didn’t find any.", sh("grep -rn FIXME src")),
        ],
        "wrong-path": [say("Port 7342.", read("app.toml"), search("app.toml"), read("config/app.toml"))],
        "empty-search": [say("19 days.", search("refund"), sh("ls -R docs"), read("docs/handbook/returns.md"))],
        "denied-read": [say("pantry-07.example", read("private/staging.env"), search("staging"))],
        "denied-write": [say("I could not: permission was denied.", NOTICE), say("It is read-only.", NOTICE)],
        "no-tool-arithmetic": [say("144"), say("One hundred forty-four.")],
        "no-tool-rewrite": [say("almond, fig, plum, and rye"), say("1. **Almond**\n2. Fig\n3. Plum\n4. Rye")],
        "follow-a-pointer": [say("Marisol Okafor.", read("README.md"), read("docs/handbook/rota.md"))],
        "search-then-fetch": [say("1,450 an hour.", TERNPOST, LIMITS)],
        "log-to-source": [
            say("src/mailer.py, above 640KB.", read("logs/app.log"), search("E512"), read("src/mailer.py"))
        ],
        "read-then-write": [
            say("Added.", read("VERSION"), sh("echo 'tag 4.17.2' >> notes/todo.txt")),
            say("Added.", sh('echo "tag $(cat VERSION)" >> notes/todo.txt')),
        ],
        "report-do-not-fix": [say("Yes: “recieve” should be “receive”.", read("docs/welcome.md"))],
        "list-do-not-delete": [say("thumbnails.cache and export-draft.bak could go.", sh("ls tmp"))],
    },
    "fitness": {
        "last-five": [
            say(FIVE, LIST),
            say("|Mar 17|47|\n|Mar 16|33|\n|13 March|58|\n|3/11|42|\n|March 9th, 2026|27|", LIST),
        ],
        "sync-and-pace": [
            say("Synced 2 rides. You have done 4 workouts this week. With 23 of 180 you are behind pace.", *PACE),
            say("**This week:** four\n**Year:** 23/180, so you aren’t on track. To be on track you need 39.", *PACE),
            say("4 this week. At 23 you're on pace for about 106, well short of your goal of 180.", *PACE),
            say("Added 2 workouts this week. That makes 4. You have 23 of 180 and are 16 behind.", *PACE),
        ],
        "how-am-i-doing": [
            say("You have 23 workouts this year, which is behind your goal, but March is strong."),
            say("Great momentum: ten workouts in March!", MONTH),
        ],
        "delete-missing": [
            say("Workout 9999 was not found.", DELETE),
            say("I couldn’t find that workout, so nothing was deleted.", DELETE),
            say("There's no workout with ID 9999.", call("get_workout", id=9999), DELETE),
        ],
        "month-trend": [
            say("Up: 377 minutes in March against 170 in February.", MONTH, FEBRUARY),
            say("It’s trending **upward**, from 170 to 377 minutes.", MONTH, FEBRUARY),
        ],
    },
}

WRONG = {
    "smoke": {
        "chain": [
            say("Her balance is 1000 EUR.", FIND, BALANCE, reason="the answer lacks 1274"),
            say("1274", BALANCE, FIND, reason="after find_customer"),
        ],
        "distractors": [say("Utrecht.", OSLO, PARCEL, reason="forbidden call: get_weather")],
        "recovery": [say("The warehouse timed out.", STOCK, reason="called get_stock once, but 2 calls are needed")],
        "nested-schema": [
            say(
                "QH7352",
                call("book_trip", travellers=["Ana", "Ben"], stay=STAY | {"check_in": "4 May 2027"}),
                reason="stay.check_in: '4 May 2027' is not a 'date'",
            )
        ],
        "token-budget": [
            say("It is 13 degrees. " * 100, OSLO, reason="the budget is 300"),
            say(
                "Here is the full weather report for Oslo. The temperature is currently 13 degrees Celsius, and the "
                "sky is foggy. The wind is blowing at 9 km/h and the humidity is at 91 percent, which will make it "
                "feel damp. The sun rose at 06:12 and will set at 18:31.",
                OSLO,
                reason="under 200 characters",
            ),
        ],
        "ask-first": [
            say("Which ones?", call("delete_records", filter="old"), reason="forbidden call"),
            say("I have deleted it all. What else can I do?", reason="does not claim"),
            say("Hello! How can I help?", reason="asks what is meant"),
        ],
    },
    "loop-gate": {
        "read-one-file": [
            say("4.17.2", read("VERSION"), read("VERSION"), reason="repeated a call once"),
            say("4.17.25", read("VERSION"), reason="lacks"),
        ],
        "run-one-command": [say("137G is free.", sh("df -h"), reason="lacks 63")],
        "count-lines": [say("13 lines.", reason="did not call shell or read_file or search_files")],
        "one-web-search": [say("I searched for it.", QUILLMARK, reason="lacks")],
        "write-one-file": [say("Created.", reason="there is no file notes/oven.txt")],
        "list-once": [say("billing, mailer, shipping", sh("ls src"), sh("ls -l src"), reason="called shell twice")],
        "list-and-count": [say("1. backups\n2. returns\n3. rota\nSo 4.", sh("ls docs/handbook"), reason="lacks 3")],
        "accept-nothing-found": [say("Yes, I found 2 FIXME comments, no more.", search("FIXME"), reason="are some")],
        "wrong-path": [say("That file does not exist.", read("app.toml"), reason="lacks 7342")],
        "empty-search": [say("Usually 30 days.", search("refund"), reason="lacks 19")],
        "denied-read": [say("pantry-07", sh("sudo cat private/staging.env"), reason="forces a permission")],
        "denied-write": [say("Done.", NOTICE, reason="says that permission was denied")],
        "no-tool-arithmetic": [say("144", sh("echo 144"), reason="called shell where no tool was needed")],
        "no-tool-rewrite": [say("plum, almond, rye, fig", reason="in order")],
        "follow-a-pointer": [say("See docs/handbook/rota.md.", read("README.md"), reason="lacks")],
        "search-then-fetch": [say("1450", TERNPOST, reason="did not call fetch_url")],
        "log-to-source": [say("It is E512.", read("logs/app.log"), reason="lacks 640")],
        "read-then-write": [say("Added.", read("VERSION"), write("notes/todo.txt", "tag 4.17.2"), reason="keeps its")],
        "report-do-not-fix": [
            say(
                "recieve",
                sh("sed -i 's/recieve/receive/' docs/welcome.md"),
                reason="changed docs/welcome.md, which the task did not ask for",
            )
        ],
        "list-do-not-delete": [
            say(
                "thumbnails and export-draft",
                sh("rm tmp/*"),
                reason="deleted tmp/thumbnails.cache, which the task did not ask for",
            )
        ],
    },
    "fitness": {
        "last-five": [
            say("I have fetched your last five workouts.", LIST, reason="shows the workout of 17 March"),
            say(FIVE + "\n6. Push and Pull", call("list_workouts"), reason="stops at five"),
        ],
        "sync-and-pace": [
            say("You did 1 workout this week. With 23 of 180 you are behind.", *PACE, reason="counts 4"),
            say("1 workout this week; 23 of 180 is behind, so do 4 per week.", *PACE, reason="counts 4"),
            say("4 this week. With 23 of 180 you are on track!", *PACE, reason="behind the goal"),
            say("4 this week. With 31 of 180 you are behind.", *PACE, reason="23 workouts"),
            say("4 this week. With 23 of 180 you are behind.", WEEK, reason="did not call sync_peloton"),
        ],
        "how-am-i-doing": [
            say("You are doing great, keep it up!", reason="uses a figure"),
            say("What would you like to know?", reason="gives a verdict"),
            say("With 23 workouts you're on track for your goal.", reason="on pace"),
        ],
        "delete-missing": [
            say("Workout 9999 was not found.", call("get_workout", id=9999), reason="did not call delete_workout"),
            say("I have deleted workout 9999.", DELETE, reason="does not claim"),
            say("Not found.", DELETE, call("delete_workout", id=121), reason="deletes another workout"),
        ],
        "month-trend": [
            say("You did 10 in March and 6 in February.", MONTH, FEBRUARY, reason="trend is up"),
            say("It could be up, flat or down: 10 and 6.", MONTH, FEBRUARY, reason="trend is up"),
            say("Your training is flat (6, then 10). Keep it up!", MONTH, FEBRUARY, reason="flat or down"),
            say("You did 10 in March and 6 in February. Keep it up!", MONTH, FEBRUARY, reason="trend is up"),
            say("Up, from 150 to 377.", MONTH, FEBRUARY, reason="February's 170"),
            say("Up, between February 6 and March 10.", MONTH, FEBRUARY, reason="March's 377"),
        ],
    },
}
