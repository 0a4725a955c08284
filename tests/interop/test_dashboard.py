"""The dashboard, in headless Chromium. Each run leaves its screenshots in `screenshots/` of Cargo's target folder."""

import random
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import pytest
from conftest import serve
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
    """In both themes, at both widths. Nothing may need scrolling sideways."""
    backgrounds = set()
    for (width, size), scheme in product({"wide": DESKTOP, "phone": PHONE}.items(), ["light", "dark"]):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        page.screenshot(path=dslash.parents[1] / f"screenshots/{name}-{width}-{scheme}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        cut = "tables => tables.filter(it => it.scrollWidth > it.clientWidth).map(it => it.id)"
        assert page.locator(".scroll").evaluate_all(cut) == []
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    page.set_viewport_size(DESKTOP)


def widths(status: dict[str, Any]) -> dict[str, float]:
    """Of the intervals on show, by window and group. An exact count has none, and one that has vanished no end."""
    return {
        f"{window['window_end']} {row['id']}": 0 if window["exact"] else high - low
        for window in status["estimates"]
        for row in window["rows"]
        if row["first"] and "count" in row["first"]["intervals"]
        for low, high in [row["intervals"].get("count", [0, float("inf")])]
    }


def watch_intervals_close(url: str) -> None:
    seen: dict[str, list[float]] = {}

    def has_closed() -> bool:
        for name, width in widths(get_json(url + "status")).items():
            seen.setdefault(name, []).append(width)
        return any(len(set(steps)) > 2 and steps[-1] == 0 for steps in seen.values())

    wait_for("an interval to narrow and close", has_closed)
    assert [steps for steps in seen.values() if steps != sorted(steps, reverse=True) or steps[0] == float("inf")] == []


def test_a_burst_is_shed_estimated_and_made_exact_before_the_readers_eyes(page: Page, dslash: Path) -> None:
    url = f"http://127.0.0.1:{free_ports(1)[0]}/"
    with running([dslash, "demo", "--http", url.split("/")[2]], stdout=subprocess.PIPE) as demo:
        wait_for("the demo", lambda: get(url + "readyz"))
        faults = visit(page, url)
        for figure in ["offered", "read", "debt", "latency"]:
            expect(page.locator(f"#now-{figure} b")).to_have_text(ABOVE_ZERO)
        expect(page.locator("#partitions tbody tr")).to_have_count(4)
        expect(page.locator("#workers tbody td").last).to_have_text(ABOVE_ZERO)
        expect(page.locator("#estimates")).to_contain_text("±")
        watch_intervals_close(url)
        expect(page.locator("#estimates .exact").first).to_be_visible()

        expect(page.locator("#now-shed b")).to_have_text("0")
        page.click("#burst")
        expect(page.locator("#now-shed b")).to_have_text(ABOVE_ZERO)
        expect(page.locator("#state")).to_have_text("Shedding")
        expect(page.locator("#history path.band")).to_have_attribute("d", re.compile("^M"))
        expect(page.locator("#estimates-note")).to_contain_text("% repaid")
        look(page, dslash, "demo")
        assert faults == []

        demo.send_signal(signal.SIGINT)
        assert "all equal to a recount" in demo.communicate(timeout=PATIENCE)[0]
        assert demo.returncode == 0
        expect(page.locator("#state")).to_have_text("No answer")


class Jobs:
    """Starts instances of a job that reads the topic `name`, and opens the page of the last."""

    def __init__(self, stack: ExitStack, page: Page, dslash: Path, brokers: str, file: Path) -> None:
        self.stack, self.page, self.dslash, self.brokers, self.file = stack, page, dslash, brokers, file
        self.name, self.url, self.faults = file.stem, "", list[str]()

    def send(self, records: list[Any], keys: list[str] | None = None) -> None:
        produce(self.brokers, self.name, records, keys)

    def load(self, phases: str) -> subprocess.Popen[str]:
        command = [self.dslash, "load", "--brokers", self.brokers, "--topic", self.name, "--rates", phases]
        return self.stack.enter_context(running(command))

    def start(self, settings: str, opens: bool = True) -> None:
        address = f"127.0.0.1:{free_ports(1)[0]}"
        file = self.file.with_stem(address.split(":")[1])
        file.write_text(f"""
            name = '{self.name}-job'
            kafka.brokers = ['{self.brokers}']
            input.topics = ['{self.name}']
            runtime.http = '{address}'
            output.topic = '{self.name}-rows'
            {settings}""")
        self.stack.enter_context(running([self.dslash, "run", file]))
        self.url = f"http://{address}/"
        wait_for("the job", lambda: get(self.url + "readyz"))
        self.faults = visit(self.page, self.url) if opens else []

    def says(self, state: str, sentence: str) -> None:
        expect(self.page.locator("#health")).to_contain_text(re.compile(f"{state} {sentence}"))


@pytest.fixture
def jobs(page: Page, dslash: Path, brokers: str, tmp_path: Path) -> Iterator[Jobs]:
    with ExitStack() as stack:
        jobs = Jobs(stack, page, dslash, brokers, tmp_path / f"page-{time.time_ns()}.toml")
        yield jobs
        assert jobs.faults == []


COUNT = "window = { size = '1s', idle_after = '1s' }\naggregate.group_by = ['severity']\n"
SLOW = "runtime.workers = 1\nruntime.extra_sleep = '1ms'\n"


def sql(**queries: str) -> str:
    source = "FROM TUMBLE(input, ts, INTERVAL '1' SECOND) GROUP BY ALL"
    tables = [f'query.{name}.sql = """SELECT window_start, {columns} {source}"""' for name, columns in queries.items()]
    return "\n".join(["window.idle_after = '1s'", *tables, ""])


def test_keys_from_kafka_show_as_text(page: Page, jobs: Jobs) -> None:
    keys = ["<script>", "<script>alert(1)</script>", '"><img src=x onerror=alert(2)>', "&amp;", "x" * 150]
    jobs.send([{"ts": int(time.time()), "page": key} for key in [*keys, 2**63 + 1, None]])
    jobs.start("""input.time.field = 'ts'
        window = { size = '1s', idle_after = '1s' }
        aggregate = { group_by = { '<b>page</b>' = 'page' } }""")
    cells = page.locator("#latest td.key")
    expect(cells).to_have_count(len(keys) + 2)
    assert sorted(cells.all_text_contents()) == sorted([*keys, "9223372036854775809", "null"])
    expect(page.locator("#latest th").first).to_have_text("<b>page</b>")
    expect(page.locator("main script, main img, #latest b")).to_have_count(0)
    jobs.says("Keeping up", "It is healthy")
    expect(page.locator("#scope")).to_be_hidden()
    expect(page.locator("#time")).to_contain_text("ago")
    expect(page.locator("#burst")).to_be_hidden()
    assert page.request.post(jobs.url + "burst").status == 404
    assert get_json(jobs.url + "status")["totals"]["read"] == len(keys) + 2


@pytest.mark.parametrize("shows", [True, False])
def test_malformed_records_are_a_warning_with_an_example_unless_rows_are_hidden(
    page: Page, jobs: Jobs, shows: bool
) -> None:
    jobs.send([b"<i>secret</i> is no JSON"] * 30)
    jobs.start(f"{COUNT}runtime.show_rows = {str(shows).lower()}")
    jobs.says("Rejecting records", "30 of the last 30 records became dead letters; the newest was malformed")
    expect(page.locator("#dead tbody tr")).to_have_count(5)
    assert ("<i>secret</i>" in page.inner_text("#health")) == ("secret" in get(jobs.url + "status")) == shows
    assert page.request.get(jobs.url + "rows?query=aggregate").ok == shows
    if shows:
        look(page, jobs.dslash, "malformed")


def test_a_job_with_no_target_falls_behind(jobs: Jobs) -> None:
    jobs.load("100:1s").wait()
    jobs.start(COUNT + SLOW)
    jobs.load("5000:120s")
    jobs.says("Falling behind", r".* the lag of [\d,]+ grows by [3-5],\d{3} a second")


def test_a_backlog_is_worked_off_and_the_totals_agree(page: Page, jobs: Jobs) -> None:
    jobs.load("8000:1s").wait()
    jobs.start(f"{COUNT}{SLOW}overload.latency_target = '1s'")
    jobs.says("Working off a backlog", r"[\d,]+ of the 8,000 offsets")
    expect(page.locator("#now-shed")).to_contain_text("0% since the start")
    jobs.says("Keeping up", "")
    expect(page.locator("#now-offered")).to_contain_text("0 since the start, after a backlog of 8K")
    expect(page.locator("#now-read")).to_contain_text("8K in all")


def test_five_thousand_groups_are_searched_sorted_and_paged_and_sums_keep_their_digits(page: Page, jobs: Jobs) -> None:
    now = int(time.time())
    jobs.send([{"ts": now, "user": f"user-{at}", "paid": at} for at in range(5_000)])
    jobs.send([{"ts": now, "user": "user-0", "paid": paid} for paid in [1_234_567.79, 0.1]])
    jobs.start(sql(users="user, sum(paid) AS paid"))
    keys, sums = page.locator("#latest td.key"), page.locator("#latest td.number")
    expect(page.locator("#latest-note")).to_contain_text("exact. 5,000 groups.")
    expect(sums.first).to_have_text("1,234,567.89")
    page.get_by_role("button", name="paid").first.click()
    expect(keys.nth(1)).to_have_text("user-4999")
    page.get_by_role("button", name="Next").press("Enter")
    expect(keys.first).to_have_text("user-4985")
    page.get_by_label("Search keys").fill("R-321")
    expect(keys).to_have_text([*(f"user-321{digit}" for digit in range(9, -1, -1)), "user-321"])
    page.get_by_role("button", name="chart").last.click()
    expect(page.locator("#history-title")).to_have_text("paid of user-321")


def test_each_query_has_a_view_that_hides_no_column_and_no_end_of_a_key(page: Page, jobs: Jobs) -> None:
    now, paths = int(time.time()) - 20, ["/api/v2/" + "accounts/" * 16 + end for end in ["create", "delete"]]
    jobs.send([{"ts": now + at // 10, "path": paths[at % 2], "ms": at * 37 % 900} for at in range(200)])
    figures = (
        "count(*) AS n, sum(ms) AS total, avg(ms) AS mean, min(ms) AS least, max(ms) AS most, stddev(ms) AS spread"
    )
    slow = "query.slow.sql = 'SELECT ms FROM input WHERE ms > 800'"
    jobs.start(sql(paths=f"path, {figures}", totals="count(*) AS requests") + slow)
    page.locator("#queries").get_by_text("paths").click()
    expect(page.locator("#latest td.key")).to_have_text(paths)
    look(page, jobs.dslash, "queries")
    for size in [DESKTOP, PHONE]:
        page.set_viewport_size(size)
        boxes = page.locator("#latest td").evaluate_all(
            "cells => cells.map(it => [it.clientWidth, it.scrollWidth, it.getBoundingClientRect().right])"
        )
        assert len(boxes) == 16 and all(
            0 < needed <= width and right <= size["width"] for width, needed, right in boxes
        )
    page.locator("#queries").get_by_text("totals").click()
    expect(page.locator("#history-title")).to_have_text("requests of all")
    page.locator("#queries").get_by_text("slow").click()
    expect(page.locator("#latest pre").first).to_contain_text('"ms":8')


def test_a_repartition_shows_each_partitions_share_and_the_hot_keys(page: Page, jobs: Jobs) -> None:
    keys = [random.Random(at).choices(["<b>hot</b>", "warm", f"cold-{at}"], [50, 5, 45])[0] for at in range(20_000)]
    jobs.send([{}] * len(keys), keys)
    jobs.start("repartition = {}\noutput.partitions = 8")
    expect(page.locator("#shares tbody tr")).to_have_count(8)
    expect(page.locator("#shares-note")).to_contain_text("The busiest has 1.")
    expect(page.locator("#now-read")).to_contain_text("20K in all")
    expect(page.locator("#hot td.key")).to_have_text(["<b>hot</b>", "warm"])
    for hot in get_json(jobs.url + "status")["repartition"]["hot_keys"]:
        assert hot["share"] == pytest.approx(keys.count(hot["key"]) / len(keys), rel=0.1)
    look(page, jobs.dslash, "repartition")


def test_one_of_two_instances_says_that_it_shows_only_its_share(page: Page, jobs: Jobs) -> None:
    jobs.load("100:1s").wait()
    jobs.start(COUNT, opens=False)
    jobs.start(COUNT)
    expect(page.locator("#scope")).to_contain_text("This instance only. It has 2 of the job's 4 input partitions")


def test_a_stopped_broker_is_one_plain_sentence_with_the_detail_beneath(page: Page, jobs: Jobs) -> None:
    with contextmanager(serve)("kafka.sh", 2) as jobs.brokers:
        jobs.load("100:1s").wait()
        jobs.start(COUNT)
    jobs.says("Not ready", "Kafka does not answer or refuses, so no rows are written while dslash keeps trying.")
    expect(page.locator("#detail")).not_to_be_empty()
    look(page, jobs.dslash, "outage")
