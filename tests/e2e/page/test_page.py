"""The HTML page and the SVG flame graph, used with a mouse in headless Chromium."""

import random

import pytest
from support.browser import chromium
from support.harness import needs_root, record, tracectl, workload
from support.scripted import HOSTILE, MS, Script, hostile, profile

GUTTER = 190
FLAME_ROW = 17


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as opened:
        yield opened


def show(browser, tmp_path, script, **kwargs):
    trace = script.write(tmp_path / "t.trc") if script else tmp_path / "t.trc"
    tracectl("report", "-i", trace, "--html", tmp_path / "page.html")
    browser.open(tmp_path / "page.html", **kwargs)


def test_zoom_search_range_and_sorting(browser, tmp_path):
    show(browser, tmp_path, profile())
    assert "3 threads in 2 processes" in browser.text("#story")
    assert browser.text("#flame-status") == "1,000 samples"
    assert len(browser.seen("Network.requestWillBeSent")) == 1

    browser.click("#flame-search")
    browser.call("Input.insertText", text="WALK")
    assert browser.text("#flame-status") == "1,000 samples; found 300 samples, 30.0%"
    browser.click("#flame", (browser.box("#flame")["width"] / 2, 2.5 * FLAME_ROW))
    assert "zoomed to 500 samples, 50.0%" in browser.text("#flame-status")
    browser.click("#flame-reset")

    width = browser.box("#timeline")["width"] - GUTTER
    browser.drag("#timeline", (GUTTER + 0.55 * width, 60), (GUTTER + 0.75 * width, 60))
    assert browser.text("#flame-status") == "200 samples; found 200 samples, 100.0%"
    browser.click("#range-reset")
    assert browser.text("#flame-status").startswith("1,000 samples")

    browser.value("[...byId('table-tabs').children].find(b => b.textContent == 'flat').click()")
    assert "lex" in browser.text("#table tbody tr")
    browser.click("#table th:nth-child(2) button")
    assert "main" in browser.text("#table tbody tr")


def test_a_sample_weighs_its_period(browser, tmp_path):
    script = Script().thread("app")
    for i in range(100):
        name, period = ("often", 1000) if i % 10 else ("heavy", 1_000_000)
        script.add("sample", i * 10 * MS, event="cycles", period=period, stack=["main", name])
    show(browser, tmp_path, script)
    browser.click("#flame-search")
    browser.call("Input.insertText", text="often")
    assert browser.text("#flame-status") == "100 samples; found 90 samples, 0.9%"
    browser.click("#flame", (0.98 * browser.box("#flame")["width"], 2.5 * FLAME_ROW))
    assert "zoomed to 10 samples, 99.1%" in browser.text("#flame-status")


def test_heap_and_memory_map(browser, tmp_path):
    script = (
        Script().thread("app").add("mapping", 0, start=0x10000, size=0x10000, prot=3, path="[heap]")
    )
    script.add("alloc", MS, stack=["main", "make_table"], addr=0x10000, size=4096, interval=1)
    for i in range(2, 1000):
        script.add(
            "access",
            i * MS,
            flags=1 if i < 500 else 2,
            addr=0x10000 + 64 * (i % 2),
            size=8,
            stack=["main"],
        )
    show(browser, tmp_path, script, scheme="dark")
    assert browser.value("getComputedStyle(document.body).backgroundColor") == "rgb(21, 24, 29)"

    def tooltip(selector, fraction):
        browser.click(
            selector, (GUTTER + fraction * (browser.box(selector)["width"] - GUTTER), 100)
        )
        return browser.text("#tooltip")

    assert "4 KiB live" in tooltip("#heap", 0.5)
    assert "make_table" in tooltip("#memory", 0.2) and " 0 writes" in tooltip("#memory", 0.2)
    assert " 0 reads" in tooltip("#memory", 0.8)
    browser.drag("#memory", (GUTTER + 5, 30), (GUTTER + 200, 200))
    assert " 0 writes" in tooltip("#memory", 0.8)


@needs_root
def test_waits_of_a_real_program(browser, tmp_path):
    record(tmp_path / "t.trc", "--", workload("report_phases"), 30, 20, 0)
    show(browser, tmp_path, None)
    browser.click("#flame-tabs button:nth-child(2)")
    browser.click("#flame-search")
    browser.call("Input.insertText", text="nap")
    assert "; found " in (status := browser.text("#flame-status")) and not status.endswith(" 0.0%")


def test_hostile_text_stays_text(browser, tmp_path):
    show(browser, tmp_path, hostile())
    browser.value("document.querySelectorAll('.tabs button').forEach(button => button.click())")
    assert browser.value("[document.title, document.images.length]") == ["Tracer report: t.trc", 0]
    assert HOSTILE[0].decode() in browser.text("#warnings")


def test_size_does_not_follow_the_trace(browser, tmp_path):
    script, chance = Script().thread("app"), random.Random(1)
    script.add("mapping", 0, start=0, size=2**40, prot=3, path="[anon]")
    for i in range(70000):
        name = f"{chance.randrange(20000)}" + "<>" * 40
        script.samples(["main", f"group{i % 7}", name], 1, start=i * 14000)
        script.add("access", i * 14000, flags=1, addr=chance.randrange(2**40), size=8)
    show(browser, tmp_path, script)
    assert (tmp_path / "page.html").stat().st_size < 4e6
    assert browser.text("#flame-status") == "70,000 samples"


def test_svg_zooms(browser, tmp_path):
    tracectl(
        "export",
        "-f",
        "flamegraph",
        "-i",
        profile().write(tmp_path / "t.trc"),
        "-o",
        tmp_path / "f.svg",
    )
    browser.open(tmp_path / "f.svg")
    index = browser.value(
        "[...document.querySelectorAll('g')].findIndex(g => g.textContent.startsWith('parse'))"
    )
    box = f"g:nth-of-type({index + 1}) rect"
    assert browser.box(box)["width"] == 600
    browser.click(box)
    assert browser.box(box)["width"] == 1200
    browser.value("search('lex')")
    assert browser.text("#search") == "lex: 60.0%"
