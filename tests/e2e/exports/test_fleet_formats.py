"""speedscope's and OpenTelemetry's formats, read by their makers' own code; and requests' rows."""

import collections
import json
import os
from pathlib import Path

import pytest
from support import otlp
from support.harness import BUILD, need, needs_root, record, report, run, tracectl, workload
from support.scripted import HOSTILE, MS, REAL_START, Script, hostile, profile, shop

SPEEDSCOPE = BUILD / "readers/node_modules/speedscope/dist/release"
APP = {"main;parse;lex": 500 * MS, "main;walk;walk;walk;lex": 100 * MS, "main;walk;walk": 200 * MS}
OTHER = {"main;[unknown]": 150 * MS, "[truncated];emit": 50 * MS}


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    script = profile()
    script.add("container", 0, tid=0, pid=20, name="web-1", id="c0ffee")
    script.add("alloc", MS, stack=["main", "keep"], addr=0x1000, size=300, interval=1)
    script.samples(["main", "miss"], 3, event="cache-misses")
    return script.write(tmp_path_factory.mktemp("export") / "profile.trc")


def export(trace, form, *args, **kwargs):
    return tracectl("export", "-f", form, "-i", trace, *args, text=False, **kwargs).stdout


def speedscope(trace, *args):
    need("node")
    if not SPEEDSCOPE.is_dir():
        pytest.skip("speedscope is not installed; scripts/install-readers does that")
    script = Path(__file__).with_name("speedscope_import.js")
    done = run("node", script, SPEEDSCOPE, input=export(trace, "speedscope", *args), text=False)
    return {drawn["name"]: drawn for drawn in json.loads(done.stdout)}


def stretches(drawn):
    return [(";".join(stack), weight) for stack, weight in drawn["stretches"]]


def test_speedscope_has_each_thread_in_order(trace):
    drawn = speedscope(trace, "--pid", 10)
    names = ["All threads", "app (pid 10, tid 10)", "helper (pid 10, tid 11)"]
    assert list(drawn) == names and {each["unit"] for each in drawn.values()} == {"nanoseconds"}
    app = list(APP.items())
    assert [stretches(drawn[name]) for name in names] == [app, app[:2], app[2:]]


def test_speedscope_of_the_heap(trace):
    (drawn,) = speedscope(trace, "--measure", "live").values()
    assert (drawn["unit"], stretches(drawn)) == ("bytes", [("main;keep", 300)])


def test_speedscope_adds_up_too_many_samples_and_says_so(tmp_path):
    script = Script().thread("app")
    script.samples(["a"], 50_001, step=2000).samples(["b"], 50_000, start=1000, step=2000)
    trace = script.add("comm", MS, comm="renamed").write(tmp_path / "long.trc")
    (drawn,) = speedscope(trace).values()
    assert drawn["name"] == "renamed (pid 10, tid 10)"
    assert stretches(drawn) == [("a", 50_001 * MS), ("b", 50_000 * MS)]
    assert "added up by stack" in tracectl("export", "-f", "speedscope", "-i", trace).stderr


def test_hostile_text_stays_text(tmp_path):
    trace = hostile().write(tmp_path / "hostile.trc")
    wanted = {row["function"] for row in report(trace, "flat")["rows"]}
    drawn = speedscope(trace)["All threads"]["stretches"]
    assert {name for stack, _ in drawn for name in stack} == wanted
    profiles = otlp.profiles(export(trace, "otlp"))
    assert len(profiles) == len(HOSTILE)
    assert {name for each in profiles for name in each.frames} == wanted


def test_otlp_has_a_profile_for_each_process(trace):
    app, other = otlp.profiles(export(trace, "otlp"))
    assert (app.weights, other.weights) == (APP, OTHER)
    assert app.threads == {"app": 600 * MS, "helper": 200 * MS}
    assert app.resource == {
        "service.name": "app",
        "process.executable.name": "app",
        "host.name": "scripted",
        "process.pid": 10,
    }
    assert (other.resource["container.name"], other.resource["container.id"]) == ("web-1", "c0ffee")
    assert (app.type, app.message.period) == (("cpu", "nanoseconds"), MS)
    assert (app.message.time_unix_nano, app.message.duration_nano) == (REAL_START, 1000 * MS + 1)
    assert app.message.profile_id != other.message.profile_id
    lex = app.frames["lex"]
    assert (lex.place, lex.object, lex.type) == (("scripted.c", 1), "/bin/scripted", "native")


def test_otlp_has_each_processs_heap(tmp_path):
    script = Script().thread("first").thread("second", tid=20, pid=20)
    for pid, size in (10, 300), (20, 500):
        block = {"stack": ["main", "keep"], "addr": 0x1000, "size": size, "interval": 1}
        script.add("alloc", MS, tid=pid, pid=pid, **block)
    profiles = otlp.profiles(export(script.write(tmp_path / "two.trc"), "otlp", "-m", "live"))
    assert [
        (p.resource["service.name"], p.resource["process.pid"], p.weights) for p in profiles
    ] == [
        ("first", 10, {"main;keep": 300}),
        ("second", 20, {"main;keep": 500}),
    ]


def test_otlp_of_other_measures_and_a_window(trace):
    (live,) = otlp.profiles(export(trace, "otlp", "-m", "live"))
    assert (live.type, live.weights) == (("inuse_space", "bytes"), {"main;keep": 300})
    (misses,) = otlp.profiles(export(trace, "otlp", "-e", "cache-misses"))
    assert (misses.type, misses.weights) == (("cache-misses", "count"), {"main;miss": 3 * MS})
    (late,) = otlp.profiles(export(trace, "otlp", "--from", "800ms"))
    assert (late.weights, late.message.time_unix_nano) == (OTHER, REAL_START + 800 * MS)


@needs_root
def test_blocked_time_is_that_of_the_report(tmp_path):
    record(trace := tmp_path / "t.trc", "--", workload("report_phases"), 0, 20, 0)
    wanted = collections.Counter()
    for row in report(trace, "waits", "--by", "stack")["rows"]:
        wanted[";".join(reversed(row["stack"])) or "[unknown]"] += row["total_ns"]
    profiles = otlp.profiles(export(trace, "otlp", "-m", "waits"))
    assert otlp.total(profiles) == wanted and any(";nap;" in stack for stack in wanted)
    assert {each.type for each in profiles} == {("off_cpu", "nanoseconds")}


def test_the_environment_names_the_service(trace):
    given = {"OTEL_SERVICE_NAME": "cart", "OTEL_RESOURCE_ATTRIBUTES": "zone = a%2Cb, host.name=h,"}
    app, _ = otlp.profiles(export(trace, "otlp", env=os.environ | given))
    assert [app.resource[key] for key in ("service.name", "zone", "host.name")] == [
        "cart",
        "a,b",
        "h",
    ]
    env = os.environ | {"OTEL_RESOURCE_ATTRIBUTES": "a=b,c"}
    assert "item 2 of" in tracectl("export", "-f", "otlp", "-i", trace, env=env, status=2).stderr


def test_requests_are_spans(tmp_path):
    trace = shop().write(tmp_path / "shop.trc")
    found = otlp.spans(export(trace, "otlp", "--signal", "traces"))
    assert {resource["service.name"] for resource, _, _ in found} == {"shop"}
    facts = {span.name: attributes for _, attributes, span in found}
    redis, cart, missing, busy, slow = spans = [span for _, _, span in found]
    assert (cart.name, cart.kind, redis.kind) == (
        "GET /cart/{id}",
        cart.SPAN_KIND_SERVER,
        cart.SPAN_KIND_CLIENT,
    )
    assert (cart.start_time_unix_nano, cart.end_time_unix_nano) == (
        REAL_START + 8 * MS,
        REAL_START + 20 * MS,
    )
    assert (redis.trace_id, redis.parent_span_id) == (cart.trace_id, cart.span_id)
    assert not cart.parent_span_id and (len(cart.trace_id), len(cart.span_id)) == (16, 8)
    assert len({span.span_id for span in spans}) == 5 == len({span.trace_id for span in spans}) + 1
    assert facts[cart.name] == {
        "http.request.method": "GET",
        "http.route": "/cart/{id}",
        "http.response.status_code": 200,
        "client.address": "10.0.0.9",
        "thread.id": 10,
        "tracer.protocol": "http",
        "tracer.queued_ns": 2 * MS,
        "tracer.running_ns": 4 * MS,
        "tracer.runnable_ns": MS,
        "tracer.blocked_ns": 5 * MS,
    }
    assert [facts["GET"][key] for key in ("db.system.name", "server.address", "server.port")] == [
        "redis",
        "::1",
        6379,
    ]
    assert [span for span in spans if span.status.code == span.status.STATUS_CODE_ERROR] == [busy]
    assert facts[missing.name]["http.response.status_code"] == 404
    assert facts[slow.name]["tracer.unanswered"]


def test_many_spans_keep_to_their_processes(tmp_path):
    script = Script().thread("a").thread("b", tid=20, pid=20)
    for i in range(2500):
        who = {"pid": 10 + i % 2 * 10, "tid": 10 + i % 2 * 10}
        script.add("request_start", i * 1000, id=0, name=f"GET /{who['pid']}", **who)
        script.add("request_end", i * 1000 + 500, id=0, **who)
    found = otlp.spans(export(script.write(tmp_path / "many.trc"), "otlp", "--signal", "traces"))
    counts = collections.Counter(
        (resource["process.pid"], span.name) for resource, _, span in found
    )
    assert counts == {(10, "GET /10"): 1250, (20, "GET /20"): 1250}


def test_rows_have_the_requests_that_ended_and_the_findings(tmp_path):
    trace = shop().write(tmp_path / "shop.trc")
    rows = [json.loads(line) for line in export(trace, "rows").splitlines()]
    keys = ["name", "role", "value", "outcome", "duration_ns", "blocked_ns"]
    assert [[row[key] for key in keys] for row in rows if row["kind"] == "request"] == [
        ["GET", "client", 0, "answered", 8 * MS, 5 * MS],
        ["GET /cart/{id}", "server", 200, "answered", 12 * MS, 5 * MS],
        ["POST /404", "server", 404, "failed", MS, 0],
        ["POST /503", "server", 503, "failed", MS, 0],
    ]
    findings = report(trace, "summary")["findings"]
    assert findings and [
        (row["object"], row["name"], row["duration_ns"]) for row in rows if row["kind"] == "finding"
    ] == [(each["kind"], each["text"], each["impact_ns"]) for each in findings]
