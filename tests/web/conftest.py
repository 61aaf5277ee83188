import os
import shutil
import warnings

import pytest
from playwright.sync_api import sync_playwright

from tests.support.ui import TOKEN, Ui


@pytest.fixture(scope="session")
def open_site(tmp_path_factory):
    """A UI with no token and no targets, and its database."""
    folder = tmp_path_factory.mktemp("open")
    (folder / "muting.toml").write_text('mute = ["template-leak"]', encoding="utf-8")
    with Ui(folder / "tap.db", "--config", folder / "muting.toml") as ui:
        yield ui, folder / "tap.db"


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    environment = os.environ | {"TAPBENCH_UI_TOKEN": TOKEN, "TAPBENCH_UI_HOSTS": "box.example"}
    with Ui(tmp_path_factory.mktemp("guarded") / "tap.db", env=environment) as started:
        yield started


@pytest.fixture(scope="module")
def browser(starts_a_process):
    """Not for the session: while Playwright is open its event loop is running, and asyncio.run would refuse."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        if os.environ.get("CI", "").lower() not in ("", "0", "false"):
            pytest.fail("Chromium is not on PATH, and CI may not skip the browser tests.", pytrace=False)
        warnings.warn("THE BROWSER TESTS WERE SKIPPED: Chromium is not on PATH.", stacklevel=1)
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """Any script error, and anything that the Content-Security-Policy had to stop, fails the test."""
    context, problems = browser.new_context(), []
    opened = context.new_page()
    opened.on("pageerror", lambda error: problems.append(str(error)))
    opened.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
    yield opened
    context.close()
    assert problems == []
