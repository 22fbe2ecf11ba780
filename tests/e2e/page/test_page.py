"""The HTML page and the SVG flame graph, used with a mouse and keys in headless Chromium."""

import random
import re

from support.harness import tracectl
from support.pages import FLAME_ROW, GUTTER, follow, page_of, sums, table, visit
from support.scripted import HOSTILE, MS, Script, hostile, profile


def show(browser, tmp_path, script, **kwargs):
    browser.open(page_of(script.write(tmp_path / "t.trc")), **kwargs)


def x_of(browser, selector, fraction):
    return GUTTER + fraction * (browser.box(selector)["width"] - GUTTER)


def go_back(browser):
    browser.value("new Promise((done) => { onpopstate = () => done(); history.back(); })")


def test_zoom_search_range_and_sorting(browser, tmp_path):
    show(browser, tmp_path, profile())
    assert "3 threads in 2 processes" in browser.text("#story")
    assert browser.text("#flame-status") == "1,000 samples"
    assert len(browser.seen("Network.requestWillBeSent")) == 1

    browser.press("#search", *"WALK")
    assert browser.text("#flame-status") == "1,000 samples; found 300 samples, 30.0%"
    browser.click("#flame", (browser.box("#flame")["width"] / 2, 2.5 * FLAME_ROW))
    assert browser.text("#flame-cursor").startswith("500 samples, 50.0%: parse")
    follow(browser, "Zoom out")

    browser.drag("#timeline", *[(x_of(browser, "#timeline", at), 5) for at in (0.5555, 0.7555)])
    assert re.fullmatch(r"(\d+) samples; found \1 samples, 100.0%", browser.text("#flame-status"))
    assert abs(sums(browser)["all"]["count"] - 200) <= 1  # A pixel is about a sample wide.
    follow(browser, "Whole time")
    assert browser.text("#flame-status").startswith("1,000 samples")

    visit(browser, tab="functions")
    assert table(browser, "#profile-table")[0][4] == "lex"
    browser.click("#profile-table th:nth-child(3) button")
    assert table(browser, "#profile-table")[0][4] == "main"
    visit(browser, search="(", match="regex")
    assert "not a regular expression" in browser.text("#flame-status")


def test_a_link_shows_the_same_and_back_undoes(browser, tmp_path):
    show(browser, tmp_path, profile())
    browser.press("#tree label:nth-child(1) input", " ")
    assert browser.text("#flame-status") == "800 samples"
    browser.press("#tree label:nth-child(2) input", " ")
    browser.press("#timeline", "w", "d", "Enter")
    assert browser.text("#flame-status") == "200 samples"
    assert browser.text("#profile-source").endswith("--tid 11 --from 0.35s --to 0.85s")
    fragment, shown = browser.value("[location.hash, document.body.innerText]")
    for _ in range(3):
        go_back(browser)
    assert browser.text("#flame-status") == "800 samples"
    browser.open(tmp_path / "t.html", fragment=fragment)
    assert browser.value("document.body.innerText") == shown

    keys = browser.value("Object.keys(state)")
    for nonsense in "-1", "9e99,x", "constructor":
        visit(browser, **dict.fromkeys(keys, nonsense))
        assert browser.text("#flame-status").startswith("1,000 samples")


def test_the_tree_is_searched_and_selected(browser, tmp_path):
    script = profile().add("command", 0, argv=b"other\0--flag\0", tid=20, pid=20)
    show(browser, tmp_path, script)
    browser.press("#filter", *"--flag")
    follow(browser, "Select these")
    assert browser.text("#flame-status") == "200 samples"
    assert browser.text("#profile-source").endswith("--pid 20")


def test_inverted_callers_and_callees_by_keys(browser, tmp_path):
    show(browser, tmp_path, profile())

    def after(*keys):
        browser.press("#flame", *keys)
        return browser.text("#flame-cursor").split("  ")[0]

    follow(browser, "Inverted")
    assert after("ArrowDown") == "600 samples, 60.0%: lex"
    assert after("ArrowDown", "ArrowRight", "Enter") == "100 samples, 10.0%: walk"
    follow(browser, "Its callers")
    assert after() == "300 samples, 30.0%: walk"
    assert after("ArrowDown") == "300 samples, 30.0%: main"
    follow(browser, "Callees")
    assert after(*["ArrowDown"] * 3) == "100 samples, 10.0%: lex"
    assert [row[1] for row in table(browser, "#profile-table")] == [200]


def test_single_events_and_wakers(browser, tmp_path):
    script = profile().add("call_end", 55 * MS, function="handle", duration_ns=10 * MS)
    show(browser, tmp_path, script, fragment=f"#view={50 * MS - 100_000},{50 * MS + 100_000}")
    top = browser.box("#tree label:nth-child(2)")["y"] - browser.box("#timeline")["y"]
    x = x_of(browser, "#timeline", 0.4)
    assert "read (failed)\n50.0 us from 0.04995 s" in browser.hover("#timeline", (x, top + 18))
    assert "handle\n10.0 ms from 0.045 s" in browser.hover("#timeline", (x, top + 30))
    browser.click("#timeline", (x, top + 18))
    assert browser.text("#selection") == "50.0 us, 1 thread"

    visit(browser, tid=11)
    top = browser.box("#tree label:nth-child(3)")["y"] - browser.box("#timeline")["y"]
    assert "woken by 10\n590 ms" in browser.hover("#timeline", (x, top + 3))
    browser.press("#timeline", ".", ".")
    assert browser.text("#profile-source").endswith("--from 0.59s --to 0.6s")


def test_tasks_follow_the_selected_process(browser, tmp_path):
    script = profile()
    for pid, count in (10, 3), (20, 7):
        listed = {"runtime": "go", "state": "select", "stack": ["main"], "count": count}
        script.add("tasks", 900 * MS, pid=pid, tid=pid, **listed)
    show(browser, tmp_path, script, fragment="#tab=tasks")
    assert [row[:2] for row in table(browser, "#plain-panel")] == [[7, 20], [3, 10]]
    visit(browser, tab="tasks", pid=10)
    assert [row[:2] for row in table(browser, "#plain-panel")] == [[3, 10]]


def test_an_empty_trace(browser, tmp_path):
    show(browser, tmp_path, Script())
    assert browser.text("#findings").startswith("No findings")
    assert browser.text("#tab") == "Whole trace"


def test_tooltips_have_whole_stacks(browser, tmp_path):
    stack = [f"level{i}" for i in range(60)]
    script = Script().thread("app").add("alloc", MS, stack=stack, addr=64, size=64, interval=1)
    show(browser, tmp_path, script, fragment="#tab=tables&table=heap")
    assert re.findall(r"level\d+", browser.hover("#whole-table summary", (9, 9))) == stack[::-1]


def test_a_sample_weighs_its_period(browser, tmp_path):
    script = Script().thread("app")
    for i in range(100):
        name, period = ("often", 1000) if i % 10 else ("heavy", 1_000_000)
        script.add("sample", i * 10 * MS, event="cycles", period=period, stack=["main", name])
    show(browser, tmp_path, script, fragment="#search=often")
    assert browser.text("#flame-status") == "100 samples; found 90 samples, 0.9%"
    tooltip = browser.hover("#flame", (0.98 * browser.box("#flame")["width"], 2.5 * FLAME_ROW))
    assert tooltip.startswith("10 samples, 99.1%")


def test_heap_and_memory_map(browser, tmp_path):
    script = Script().thread("app")
    script.add("mapping", 0, start=0x10000, size=0x10000, prot=3, path="[heap]")
    script.add("alloc", MS, stack=["main", "make_table"], addr=0x10000, size=0x8000, interval=1)
    # A diagonal, with several rows to a pixel.
    for i in range(8, 3996):
        flags = 1 if i < 2000 else 2
        script.add("access", i * MS // 4, flags=flags, addr=0x10000 + 8 * i, size=8, stack=["main"])
    show(browser, tmp_path, script, scheme="dark", fragment="#tab=memory")
    assert browser.value("getComputedStyle(document.body).backgroundColor") == "rgb(21, 24, 29)"
    assert "32.0 KiB live" in browser.hover("#heap", (x_of(browser, "#heap", 0.5), 100))

    for fraction, counts in (0.2, "1 reads, 0 writes"), (0.8, "0 reads, 1 writes"):
        x = int(x_of(browser, "#memory", fraction))
        painted = browser.value(
            f"""[...byId("memory").getContext("2d").getImageData({x}, 0, 1, 480).data]
              .flatMap((alpha, at) => at % 4 === 3 && at > 88 && alpha > 150 ? [at >> 2] : [])"""
        )
        assert painted
        for y in painted:
            tooltip = browser.hover("#memory", (x + 0.5, y + 0.5))
            assert "make_table" in tooltip and counts in tooltip
            address, start, end = re.search(r"at (\w+)\n(\S+) s to (\S+) s", tooltip).groups()
            assert float(start) <= (int(address, 16) - 0x10000) / 8 / 4000 < float(end)
            assert abs(float(start) - fraction) < 0.01
    assert browser.hover("#memory", (x, 100)) == ""
    browser.press("#memory", "+")
    assert browser.text("#memory-status") == "0.25 s to 0.75 s"


def test_hostile_text_stays_text(browser, tmp_path):
    show(browser, tmp_path, hostile())
    for bar in "measure", "tab", "table":
        browser.value(f"[...byId('{bar}').children].forEach(({{id}}) => byId(id).click())")
    assert browser.value("[document.title, document.images.length]") == ["Tracer report: t.trc", 0]
    assert HOSTILE[0].decode() in browser.text("#warnings")
    visit(browser, search=HOSTILE[0].decode(), match="exact")
    assert sums(browser)["matched"]["count"] == 10


def test_a_large_profile_stays_small_and_whole(browser, tmp_path):
    script, chance, names = Script().thread("app"), random.Random(1), []
    script.add("mapping", 0, start=0, size=2**40, prot=3, path="[anon]")
    for i in range(70000):
        names.append(f"{chance.randrange(20000)}" + "<>" * 40)
        script.samples(["main", f"group{i % 7}", names[-1]], 1, start=i * 14000)
        script.add("access", i * 14000, flags=1, addr=chance.randrange(2**40), size=8)
    show(browser, tmp_path, script)
    assert (tmp_path / "t.html").stat().st_size < 4e6
    assert browser.text("#flame-status") == "70,000 samples"
    for word in "7<", names[0]:
        visit(browser, search=word)
        assert sums(browser)["matched"]["count"] == sum(word in name for name in names)


def test_a_diff(browser, tmp_path):
    for name, slow in ("old", 200), ("new", 600):
        script = Script().thread("app").samples(["main", "slow"], slow)
        script.samples(["main", "rest"], 1000 - slow, start=slow * MS).write(tmp_path / name)
    tracectl("diff", tmp_path / "old", tmp_path / "new", "--html", tmp_path / "diff.html")
    browser.open(tmp_path / "diff.html", fragment="#search=slow")
    assert browser.text("#flame-status") == "found 20.00% before, 60.00% after"
    assert browser.hover("#flame", (9, 2.5 * FLAME_ROW)).startswith(
        "80.00% before, 40.00% after\nrest"
    )
    follow(browser, "Changes")
    assert "slow" in table(browser, "#whole-table")[0]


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
