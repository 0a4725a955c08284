"""The dashboard, in headless Chromium. Each run leaves its screenshots in `screenshots/` of Cargo's target folder."""

import re
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright
from support import PATIENCE, free_ports, get, get_json, produce, program, running, wait_for

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 740}
ABOVE_ZERO = re.compile(r"^[1-9]")

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        path = program("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    with browser.new_page(viewport=DESKTOP) as page:
        page.set_default_timeout(PATIENCE * 1000)
        yield page


def visit(page: Page, url: str) -> list[str]:
    """Returns a list that gathers all that the page should never do."""
    faults: list[str] = []
    page.on("console", lambda message: faults.append(f"console: {message.text}"))
    page.on("pageerror", lambda error: faults.append(f"error: {error}"))
    page.on("dialog", lambda dialog: faults.append(f"dialog: {dialog.message}"))
    page.on("request", lambda request: None if request.url.startswith(url) else faults.append(request.url))
    page.goto(url)
    return faults


def look(page: Page, dslash: Path, name: str) -> None:
    """In both themes and on a phone."""
    backgrounds = set()
    for size, width, scheme in [(DESKTOP, "wide", "light"), (DESKTOP, "wide", "dark"), (PHONE, "phone", "light")]:
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        page.screenshot(path=dslash.parents[1] / f"screenshots/{name}-{width}-{scheme}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    page.set_viewport_size(DESKTOP)


def has_narrowed(status: dict[str, Any]) -> bool:
    rows = [row for window in status["estimates"] for row in window["rows"] if row["first"]]
    pairs = [(row["intervals"].get("count"), row["first"]["intervals"].get("count")) for row in rows]
    return any(now and first and now[1] - now[0] < 0.8 * (first[1] - first[0]) for now, first in pairs)


def test_a_burst_is_shed_estimated_and_made_exact_before_the_readers_eyes(page: Page, dslash: Path) -> None:
    url = f"http://127.0.0.1:{free_ports(1)[0]}/"
    with running([dslash, "demo", "--http", url.split("/")[2]], stdout=subprocess.PIPE) as demo:
        wait_for("the demo", lambda: get(url + "readyz"))
        faults = visit(page, url)
        for figure in ["offered", "read", "debt", "latency"]:
            expect(page.locator(f"#now-{figure} b")).to_have_text(ABOVE_ZERO)
        expect(page.locator("#partitions tbody tr")).to_have_count(4)
        expect(page.locator("#workers tbody td").last).to_have_text(ABOVE_ZERO)
        wait_for("an interval to narrow", lambda: has_narrowed(get_json(url + "status")))
        expect(page.locator("#estimates")).to_contain_text("±")
        expect(page.locator("#estimates-note")).to_contain_text("% repaid")
        expect(page.locator("#estimates .exact").first).to_be_visible()

        expect(page.locator("#now-shed b")).to_have_text("0")
        page.click("#burst")
        expect(page.locator("#now-shed b")).to_have_text(ABOVE_ZERO)
        expect(page.locator("#state")).to_have_text("Shedding")
        look(page, dslash, "demo")
        assert faults == []

        demo.send_signal(signal.SIGINT)
        assert "all equal to a recount" in demo.communicate(timeout=PATIENCE)[0]
        assert demo.returncode == 0
        expect(page.locator("#state")).to_have_text("No answer")


def test_keys_from_kafka_show_as_text(page: Page, dslash: Path, brokers: str, tmp_path: Path) -> None:
    keys = ["<script>", "<script>alert(1)</script>", '"><img src=x onerror=alert(2)>', "&amp;", "x" * 150]
    now, address = time.time(), f"127.0.0.1:{free_ports(1)[0]}"
    produce(brokers, "pages", [{"ts": now, "page": key} for key in [*keys, 2**63 + 1, None]])
    (tmp_path / "job.toml").write_text(f"""
        name = 'pages'
        kafka.brokers = ['{brokers}']
        input = {{ topics = ['pages'], time.field = 'ts' }}
        window = {{ size = '1s', idle_after = '1s' }}
        aggregate = {{ group_by = {{ '<b>page</b>' = 'page' }} }}
        runtime.http = '{address}'
        output.topic = 'page-counts'
    """)
    with running([dslash, "run", tmp_path / "job.toml"]):
        wait_for("the job", lambda: get(f"http://{address}/healthz"))
        faults = visit(page, f"http://{address}/")
        cells = page.locator("#latest td.key")
        expect(cells).to_have_count(len(keys) + 2)
        assert sorted(cells.all_text_contents()) == sorted([*keys, "9223372036854775809", "null"])
        expect(page.locator("#latest th").first).to_have_text("<b>page</b>")
        expect(page.locator("main script, main img, #latest b")).to_have_count(0)
        look(page, dslash, "run")
        assert faults == []

        expect(page.locator("#burst")).to_be_hidden()
        assert page.request.post(f"http://{address}/burst").status == 404
        assert get_json(f"http://{address}/status")["totals"]["read"] == len(keys) + 2
