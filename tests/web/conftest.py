import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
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
