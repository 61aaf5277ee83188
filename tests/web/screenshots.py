"""Renews docs/images from made-up traffic: `python -m tests.web.screenshots`. It needs Chromium on PATH."""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from tapbench.store.database import opened, timestamp
from tests.support.captures import capture
from tests.support.product import rows
from tests.support.ui import Ui, write_targets
from tests.support.upstream import Upstream, call, chat_reply, json_reply, tool

IMAGES = Path(__file__).parents[2] / "docs" / "images"
TOOLS = [tool("get_weather", city="string", unit="string")]
CITIES = ("Lisbon", "Oslo", "Tokyo", "Lima", "Accra", "Perth", "Quebec", "Riga")


def record_traffic(database):
    """Store three clients' work. One is healthy, one's calls stay in the text, and one sends no tools."""
    started = time.time() - 3600
    with opened(database, create=True) as db:

        def store(client, seconds, messages, reply, tools=TOOLS):
            request = {"model": "large", "messages": messages} | ({"tools": tools} if tools else {})
            latency_ms = 700 + 130 * len(messages) + seconds % 400 + 90 * len(client)
            capture(db, request, reply, client=client, started_at=timestamp(started + seconds), latency_ms=latency_ms)

        for number, city in enumerate(CITIES):
            at, size = 430 * number, 180 + 7 * number
            asked = [
                {"role": "system", "content": "You help people plan trips."},
                {"role": "user", "content": f"What is the weather in {city}, in Celsius?"},
            ]
            calls = [call("get_weather", {"city": city, "unit": "celsius"}, f"call_{number}")]
            result = {"role": "tool", "tool_call_id": f"call_{number}", "content": "14, light rain"}
            store("planner", at, asked, chat_reply(None, calls, usage=(size, 24), model="large"))
            answer = chat_reply(f"It is 14 °C in {city}, with light rain.", usage=(size + 45, 14), model="large")
            store("planner", at + 5, [*asked, {"role": "assistant", "tool_calls": calls}, result], answer)
            if number % 2:
                text = f'<tool_call>{{"name": "get_weather", "arguments": {{"city": "{city}"}}}}</tool_call>'
                store("helpdesk", at + 60, asked[1:], chat_reply(text, usage=(size - 30, 28), model="large"))
            question = [{"role": "user", "content": f"Name a dish from {city}."}]
            store("chat", at + 90, question, chat_reply("Fish stew.", usage=(22, 4), model="large"), tools=None)


def answer_replay(seen):
    if not seen.body:
        return json_reply({})
    model = seen.json["model"]
    arguments = {"city": CITIES[0], "unit": "celsius" if model == "medium" else "fahrenheit"}
    return chat_reply(None, [call("get_weather", arguments)], usage=(180, 24), model=model)


def photograph(url, pages, private):
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        sys.exit("Chromium is not on PATH. Install it, and run this again.")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        for name, (path, height) in pages.items():
            page.set_viewport_size({"width": 1200, "height": height})
            if not page.goto(f"{url}{path}?rater=you").ok:
                sys.exit(f"{path} did not open, so {name}.png was not renewed.")
            if any(text in page.inner_text("body") for text in private):
                sys.exit(f"{path} shows a path of this machine, so {name}.png was not renewed.")
            page.screenshot(path=IMAGES / f"{name}.png")
            print(f"{name}.png")


def main():
    with tempfile.TemporaryDirectory() as folder, Upstream(answer_replay) as upstream:
        database = Path(folder) / "tapbench.db"
        record_traffic(database)
        write_targets(Path(folder) / "tapbench.toml", medium=upstream.url, small=upstream.url)
        with Ui(database, cwd=folder, env=os.environ | {"TZ": "UTC"}) as ui:
            private = (folder, f"{Path.home()}{os.sep}")
            photograph(ui.url, {"overview": ("/-/overview", 980)}, private)
            ui.run("replay", to=["medium", "small"], exchanges=[1])
            [(run, task)] = rows(database, "select run_id, id from tasks")
            photograph(ui.url, {"comparison": (f"/-/run/{run}/task/{task}", 470)}, private)


if __name__ == "__main__":
    main()
