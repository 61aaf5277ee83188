"""The manual's links, resolved as GitHub resolves them."""

import re

import pytest
from markdown_it import MarkdownIt

from reference import DOCS

README = DOCS.parent / "README.md"
PAGES = sorted(DOCS.glob("*.md"))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    found = tokens(page)
    titles = (found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """Each link or image within the project: its text, its file and its anchor."""
    for child in (child for token in tokens(page) for child in token.children or ()):
        if (link := child.attrGet("href") or child.attrGet("src")) and "://" not in link:
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


def broken(page):
    return [link for link, file, anchor in links(page) if not file.exists() or (anchor and anchor not in anchors(file))]


@pytest.mark.parametrize("page", [*sorted(DOCS.parent.glob("*.md")), *PAGES], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    assert broken(page) == []


def test_a_missing_page_image_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text('# What "it" is\n[a](#what-it-is) [b](page.md#no) [c](no.md) ![d](no.png)\n```\n# no\n```\n')
    assert broken(page) == ["page.md#no", "no.md", "no.png"]


def test_the_readme_links_every_page():
    assert {page.resolve() for page in PAGES} - {file for _, file, _ in links(README)} == set()


def test_each_page_that_the_source_names_exists():
    files = [file for folder in ("tapbench", "replay", "benchmarks") for file in (DOCS.parent / folder).rglob("*.py")]
    named = {name for file in files for name in re.findall(r"\bdocs/([\w-]+\.md)", file.read_text(encoding="utf-8"))}
    assert "compatibility.md" in named
    assert named - {page.name for page in PAGES} == set()
