"""The website builds without a warning, and works in a browser with no other host.

These tests need the dependency group `site`, so they run only when named: `pytest tests/site`.
"""

import subprocess
import sys
import threading
from functools import partial
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import sync_playwright

from tools.discover import find_widget_classes
from tools.lab import BROWSER_FLAGS, BROWSER_PATH

pytestmark = pytest.mark.browser

ROOT = Path(__file__).parents[2]
LESSONS = sorted(path.stem for path in ROOT.glob("lessons/*.ipynb"))
REPOSITORY = "https://github.com/owner/name"


class Page(HTMLParser):
    """The anchors, links and loaded resources of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.anchors, self.links, self.resources = {""}, [], []
        self.text = path.read_text(encoding="utf-8")
        self.feed(self.text)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.anchors.add(attributes.get("id"))
        if url := attributes.get("href") or attributes.get("src"):
            (self.links if tag == "a" else self.resources).append(url)


class SilentHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site").resolve()
    command = [sys.executable, "-m", "tools.site", directory, "--repository", REPOSITORY]
    subprocess.run(command, cwd=ROOT, check=True)
    return directory


@pytest.fixture(scope="module")
def pages(site):
    return {path: Page(path) for path in site.rglob("*.html") if "_static" not in path.parts}


@pytest.fixture(scope="module")
def browser_page(site):
    handler = partial(SilentHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(executable_path=BROWSER_PATH, args=BROWSER_FLAGS)
        base_url = f"http://127.0.0.1:{server.server_port}/"
        page = browser.new_page(base_url=base_url, viewport={"width": 390, "height": 800})
        page.outside_requests = []

        def reject_request(route):
            page.outside_requests.append(route.request.url)
            route.abort()

        page.route(lambda url: not url.startswith(base_url), reject_request)
        yield page
        browser.close()
        server.shutdown()


def test_every_internal_link_leads_to_a_file_and_an_anchor(pages):
    broken = []
    for path, page in pages.items():
        for url in map(urlsplit, page.links + page.resources):
            if not url.scheme:
                target = (path.parent / unquote(url.path)).resolve() if url.path else path
                has_anchor = target not in pages or unquote(url.fragment) in pages[target].anchors
                if not (target.exists() and has_anchor):
                    broken.append((path.name, url.geturl()))
    assert broken == []


def test_no_page_loads_a_resource_from_another_host(pages):
    assert [url for page in pages.values() for url in page.resources if urlsplit(url).netloc] == []


def test_no_key_or_solution_is_published(site):
    assert [path for path in site.rglob("set*") if path.stem.endswith(("_key", "_solution"))] == []


def test_every_widget_has_a_recording(pages):
    assert sum(page.text.count('class="recording"') for page in pages.values()) >= len(
        find_widget_classes()
    )


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_lesson_can_be_downloaded_and_run_on_binder(site, pages, lesson):
    links = pages[site / "lessons" / f"{lesson}.html"].links
    [download] = [link for link in links if link.endswith(".ipynb") and "_downloads" in link]
    assert (site / "lessons" / download).read_bytes() == (
        ROOT / "lessons" / f"{lesson}.ipynb"
    ).read_bytes()
    assert any(link.startswith("https://mybinder.org/v2/gh/owner/name/") for link in links)


@pytest.mark.parametrize("name", ["index", "docs/glossary", *(f"lessons/{x}" for x in LESSONS)])
def test_a_page_is_rendered_and_fits_a_phone(browser_page, name):
    browser_page.goto(f"{name}.html")
    prose = browser_page.evaluate("""() => {
        const article = document.querySelector("article").cloneNode(true);
        article.querySelectorAll("pre, code, style").forEach((node) => node.remove());
        return article.textContent;
    }""")
    assert [
        marker
        for marker in ("\\frac", "\\hat", "\\theta", "$$", "Not attempted")
        if marker in prose
    ] == []
    assert browser_page.evaluate("[...document.images].every((image) => image.naturalWidth)")
    assert browser_page.evaluate("document.documentElement.scrollWidth") <= 390
    assert browser_page.outside_requests == []


def test_search_finds_the_sandwich(browser_page):
    browser_page.goto("search.html?q=sandwich")
    browser_page.locator('#search-results a[href*="standard-errors"]').first.wait_for()
    assert browser_page.locator('#search-results a[href*="lessons/05"]').count()
