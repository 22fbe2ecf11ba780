"""The page's figures beside those of `tracectl report`, for random selections and searches."""

import json
import random
import re
import shlex
import time
from collections import Counter

import pytest
from support.firefox import firefox
from support.harness import dump, needs_root, record, recording, report, running, tracectl, workload
from support.pages import follow, page_of, sums, table, text, visit
from support.request_checks import scripted_server
from support.scripted import BLOCKED, MS, START, Script
from support.servers import get


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A server that calls another, a convoy on a lock, and many waits too brief for stacks."""
    trace, chance = tmp_path_factory.mktemp("busy") / "t.trc", random.Random(1)
    with scripted_server() as front, scripted_server() as back:
        with running(workload("lock_troubles"), "convoy") as locks:
            locks.stdout.readline()
            with recording(trace, "-p", f"{front.pid},{back.pid},{locks.pid}"):
                for _ in range(60):
                    paths = ["/burn/0.003", "/nap/0.002", "/nap/0.00001", "/vectors"]
                    get(front.url + chance.choice(paths))
                get(f"{front.url}/relay?{back.url}/nap/0.3")
                time.sleep(0.01)
    return trace


def selections(trace, seed, count):
    """Each as the page's state and as options. The first is the whole trace."""
    chance, threads = random.Random(seed), report(trace, "sched")["rows"]
    duration = json.loads(tracectl("report", "--json", "-i", trace).stdout)["duration_ns"]
    yield {}, []
    for _ in range(count):
        length = int(duration * 10 ** chance.uniform(-2, -0.1))
        start = chance.randrange(duration - length)
        state = {"range": f"{start},{start + length}"}
        options = [f"--from={start}ns", f"--to={start + length}ns"]
        if key := chance.choice([None, "pid", "tid"]):
            state[key] = ",".join(
                str(row[key]) for row in chance.sample(threads, len(threads) // 2)
            )
            options += [f"--{key}={state[key]}"]
        yield state, options


def check_samples(browser, trace, state, options, chance):
    flat = report(trace, "flat", *options)
    visit(browser, **state, tab="functions")
    assert sums(browser)["all"]["count"] == flat["samples"]
    shown = table(browser, "#profile-table")
    expected = Counter(
        (row["self_weight"], row["self"], row["cumul_weight"], row["cumul"]) for row in flat["rows"]
    )
    assert len(shown) == min(len(flat["rows"]), 100)
    assert not Counter(tuple(row[:4]) for row in shown) - expected

    names = Counter(row["function"] for row in flat["rows"])
    rows = [r for r in flat["rows"] if names[r["function"]] == 1 and r["function"][0] != "["]
    chosen = chance.sample(rows, min(len(rows), 3))
    for row in chosen:
        visit(browser, **state, search=row["function"], match="exact")
        assert sums(browser)["matched"] == {"count": row["cumul"], "weight": row["cumul_weight"]}
    if chosen:
        wanted = {row["function"] for row in chosen}
        stacks = [sample["stack"] for sample in dump(trace, "--kind", "sample", *options)]
        visit(browser, **state, search=f"^({'|'.join(map(re.escape, wanted))})$", match="regex")
        assert sums(browser)["matched"]["count"] == sum(bool(wanted & set(s)) for s in stacks)


def check_waits(browser, trace, state, options, chance):
    rows = report(trace, "waits", "--by=stack", *options)["rows"]
    visit(browser, **state, measure="waits")
    figures = sums(browser)
    assert figures["all"]["weight"] + figures["idle"] == sum(row["total_ns"] for row in rows)
    names = sorted({name for row in rows for name in row["stack"] or [] if name[0] != "["})
    for name in ["[no stack]", *chance.sample(names, min(len(names), 3))]:
        visit(browser, **state, measure="waits", idle=1, search=name, match="exact")
        expected = sum(row["total_ns"] for row in rows if name in (row["stack"] or ["[no stack]"]))
        # Both round each share of the sampled waits to a nanosecond, in an order of their own.
        assert sums(browser)["matched"]["weight"] == pytest.approx(expected, abs=len(rows)), name


def check_tables(browser, trace, state, options):
    durations = ["errors", "total_ns", "p50_ns", "p99_ns", "max_ns"]
    for tab, view, selector, keys in [
        (
            "threads",
            "sched",
            "#plain-panel",
            ["pid", "tid", "running_ns", "runnable_ns", "blocked_ns"],
        ),
        ("syscalls", "syscalls", "#plain-panel", ["calls", *durations, "name"]),
        ("requests", "requests", "#request-totals", ["count", *durations]),
    ]:
        rows = report(trace, view, *options)["rows"]
        visit(browser, **state, tab=tab)
        assert Counter(tuple(row[: len(keys)]) for row in table(browser, selector)) == Counter(
            tuple(row[key] for key in keys) for row in rows if row.get("count", 1)
        ), (view, options)
    assert run_shown(browser, "#request-totals code")["rows"] == rows


def run_shown(browser, selector):
    return json.loads(tracectl(*shlex.split(text(browser, selector))[1:], "--json").stdout)


def check_all(browser, trace, seed, count):
    browser.open(page_of(trace))
    chance = random.Random(seed)
    for state, options in selections(trace, seed, count):
        check_samples(browser, trace, state, options, chance)
        check_waits(browser, trace, state, options, chance)
        check_tables(browser, trace, state, options)


@needs_root
def test_random_selections_in_chromium(browser, busy):
    check_all(browser, busy, seed=1, count=3)


@needs_root
def test_random_selections_in_firefox(busy, tmp_path):
    with firefox(tmp_path, dark=True) as browser:
        check_all(browser, busy, seed=2, count=1)
        assert browser.value("getComputedStyle(document.body).backgroundColor") == "rgb(21, 24, 29)"


@needs_root
def test_lines_and_runtimes(browser, busy):
    rows = [row for row in report(busy, "flat", "--by=line")["rows"] if row["function"] == "burn"]
    browser.open(page_of(busy), fragment="#tab=functions&search=burn&match=exact")
    shown = table(browser, "#profile-table")
    index = [row[5] for row in shown].index("python")
    browser.value(f"document.querySelectorAll('#profile-table a')[{index}].click()")
    assert "python" in text(browser, "#flame-keys")
    assert sorted((row[4], row[1], row[3]) for row in table(browser, "#profile-table")) == sorted(
        (f"{row['file']}:{row['line']}" if row["line"] else row["file"], row["self"], row["cumul"])
        for row in rows
        if row["runtime"] == "python"
    )


@needs_root
def test_resident_memory_by_part(browser, busy):
    pid = report(busy, "rss")["rows"][0]["pid"]
    browser.open(page_of(busy), fragment=f"#tab=memory&pid={pid}")
    assert sorted((row[0], *row[2:5]) for row in table(browser, "#rss")) == sorted(
        (pid, row["part"], row["start_bytes"], row["end_bytes"])
        for row in report(busy, "rss", f"--pid={pid}")["rows"]
    )


@needs_root
def test_a_request_leads_to_its_stack_and_children(browser, busy):
    slowest = report(busy, "requests", "--slowest=1")["rows"][0]
    browser.open(page_of(busy), fragment="#tab=requests")
    assert table(browser, "#slowest")[0][0] == slowest["duration_ns"]
    browser.value("document.querySelector('#slowest a').click()")
    shown = text(browser, "#request")
    assert "GET /relay took" in shown and "relay  request_server.py" in shown
    assert [row[0] for row in table(browser, "#request")] == [slowest["children"][0]["duration_ns"]]
    follow(browser, "Its thread's waits")
    # The thread may still have slept while the request was queued.
    assert 0 <= sums(browser)["all"]["weight"] - slowest["blocked_ns"] <= slowest["queued_ns"]
    # The other server can begin its nap while this one, having asked, still waits for a CPU.
    assert slowest["blocked_ns"] > 0 and slowest["children"][0]["duration_ns"] >= 300 * MS
    assert f"--tid {slowest['tid']}" in text(browser, "#profile-source")


def test_requests_without_a_response_are_listed(browser, trace):
    script = Script(events="requests,sched").thread("app")
    for number, name in enumerate(["GET /a", "GET /b", "GET /b"]):
        script.add("request_start", (number + 1) * 100 * MS, id=number, name=name)
    page = page_of(script.add("request_end", 500 * MS, id=0).write(trace))
    browser.open(page, fragment="#tab=requests")
    assert table(browser, "#unanswered") == [[2, 800 * MS, "http: GET /b"]]


@needs_root
def test_a_finding_leads_to_its_evidence(browser, busy):
    findings = json.loads(tracectl("report", "--json", "-i", busy).stdout)["findings"]
    browser.open(page_of(busy))
    assert text(browser, "#findings a") == findings[0]["text"]
    lock = next(finding for finding in findings if finding["kind"] == "lock")
    browser.value("document.querySelectorAll('#findings details').forEach((it) => it.open = true)")
    follow(browser, lock["text"])
    assert f"--pid {lock['pid']}" in text(browser, "#profile-source")
    assert "look_up" in table(browser, "#profile-table")[0][1]
    assert "idle_worker" not in text(browser, "#profile-table")
    assert "waiting for work left out" in text(browser, "#flame-status")
    visit(browser, tab="tables", table="waits --by cause")
    assert len(table(browser, "#whole-table")) == len(report(busy, "waits", "--by=cause")["rows"])


@needs_root
def test_sums_stay_exact_when_events_share_rows(browser, tmp_path):
    record(tmp_path / "t.trc", "--", workload("report_phases"), 10, 2, 600_000)
    browser.open(page_of(tmp_path / "t.trc"))
    assert (tmp_path / "t.html").stat().st_size < 2e6
    assert "syscalls in steps of" in text(browser, "#timeline-note")
    thinned = dump(tmp_path / "t.trc", "--kind", "thinned_syscalls")
    for state, _ in selections(tmp_path / "t.trc", 3, 4):
        visit(browser, range=state.get("range", ""), tab="syscalls")
        claim = "for" if thinned and "range" in state else "exact for"
        assert f"These figures are {claim}" in text(browser, "#plain-panel .source")
        assert sorted((*row[:3], *row[5:]) for row in table(browser, "#plain-panel")) == sorted(
            (row["calls"], row["errors"], row["total_ns"], row["max_ns"], row["name"])
            for row in run_shown(browser, "#plain-panel code")["rows"]
        )


@pytest.mark.parametrize("kept", [100, 250_000], ids=["a-row-each", "shared-rows"])
def test_totals_include_what_was_thinned(browser, trace, kept):
    script = Script(events="syscalls,sched").thread("app")
    for i in range(kept):
        script.add("syscall", 1000 + i * 400, nr=0, duration_ns=200, ret=1)
    script.add("thinned_switches", 200 * MS, state=0)
    script.add("thinned_syscalls", 400 * MS, nr=0, calls=5000, duration_ns=9 * MS, max_ns=7000)
    script.add("thinned_syscalls", 400 * MS, nr=1, error=11, calls=1, duration_ns=300, max_ns=300)
    times = {"running_ns": 50 * MS, "runnable_ns": 30 * MS, "blocked_ns": 120 * MS}
    script.add(
        "thinned_switches", 400 * MS, state=BLOCKED, state_since_ns=START + 400 * MS, **times
    )
    browser.open(page_of(script.write(trace)), fragment="#tab=syscalls")
    assert [(*row[:3], *row[5:]) for row in table(browser, "#plain-panel")] == [
        (kept + 5000, 0, kept * 200 + 9 * MS, 7000, "read"),
        (1, 1, 300, 300, "write"),
    ]
    visit(browser, tab="threads")
    assert table(browser, "#plain-panel")[0][2:5] == [250 * MS, 30 * MS, 720 * MS]
    for span, calls in [(f"{150 * MS},{300 * MS}", []), (f"{300 * MS},{500 * MS}", [5000, 1])]:
        visit(browser, range=span, tab="syscalls")
        assert [row[0] for row in table(browser, "#plain-panel")] == calls
        note = text(browser, "#plain-panel .source")
        assert "placed to within 0.2 s" in note and "exact" not in note
        visit(browser, range=span, tab="threads")
        [row] = run_shown(browser, "#plain-panel code")["rows"]
        assert table(browser, "#plain-panel")[0][2:5] == [row[key] for key in times]


def test_states_and_sampled_waits_that_share_rows(browser, tmp_path):
    script, chance = Script(events="sched").thread("app"), random.Random(4)
    for time_ns in range(3000, 999 * MS, 3800):
        length, sampled = chance.randrange(100, 2000), chance.random() < 0.01
        script.add("switch_out", time_ns, state=BLOCKED, syscall=2)
        script.add("wakeup", time_ns + length, waker=2, period_ns=100_000 * sampled)
        if sampled:
            stack = ["main", chance.choice(["left", "right"])]
            script.add("wait", time_ns + length + 1, syscall=2, one_in=1, stack=stack)
    trace = script.write(tmp_path / "t.trc")
    browser.open(page_of(trace))
    for _ in range(2):
        span = f"{chance.randrange(400 * MS)},{chance.randrange(600 * MS, 1000 * MS)}"
        visit(browser, range=span, idle=1, search="left")
        assert "summed in steps" in text(browser, "#profile-source")
        rows = run_shown(browser, "#profile-source code")["rows"]
        assert sums(browser)["all"]["weight"] == sum(row["total_ns"] for row in rows)
        left = next(row["total_ns"] for row in rows if row["stack"][0] == "left")
        assert sums(browser)["matched"]["weight"] == pytest.approx(left, abs=len(rows))
        visit(browser, range=span, tab="threads")
        [row] = run_shown(browser, "#plain-panel code")["rows"]
        expected = [row[key] for key in ("running_ns", "runnable_ns", "blocked_ns")]
        assert table(browser, "#plain-panel")[0][2:5] == expected
