"""A sample weighs its period: 90 light samples in `often`, and 10 heavy ones in `heavy`."""

import gzip
import json
import re

import pytest
from support.harness import need, report, run, tracectl
from support.scripted import MS, Script

LIGHT, HEAVY = 90 * 1000, 10 * 1_000_000


def uneven(path, heavy_period=1_000_000):
    script = Script().thread("often").thread("heavy", tid=20, pid=20)
    for i in range(90):
        script.add("sample", i * MS, event="cycles", period=1000, stack=["main", "often"])
    for i in range(10):
        sample = {"event": "cycles", "period": heavy_period, "stack": ["main", "heavy"]}
        script.add("sample", i * MS, tid=20, pid=20, **sample)
    return script.write(path)


@pytest.mark.parametrize(
    "view",
    ["flat", "flat --by line", "flat --by thread", "flat --by process", "tree", "tree --callers"],
)
def test_views_order_and_share_by_weight(trace, view):
    result = report(uneven(trace), *view.split())
    assert (result["samples"], result["weight"]) == (100, LIGHT + HEAVY)
    leaves = [(row["self"], row["self_weight"]) for row in result["rows"] if row["self"]]
    assert leaves == [(10, HEAVY), (90, LIGHT)]
    assert re.search(r"99\.1%.*heavy", tracectl("report", *view.split(), "-i", trace).stdout)


def test_callers_and_graphs_have_both_figures(trace):
    for view in ("flat", "tree", "graph"):
        main = next(row for row in report(uneven(trace), view)["rows"] if row["function"] == "main")
        assert (main["cumul"], main["cumul_weight"]) == (100, LIGHT + HEAVY)
    assert "self 99.1%" in tracectl("report", "graph", "-i", trace).stdout
    assert report(trace, "histogram", "heavy")["rows"][0]["weight"] == HEAVY


def test_exports_go_by_weight(trace, tmp_path):
    def export(form):
        return tracectl("export", "--format", form, "-i", trace, "-o", "-", text=False).stdout

    uneven(trace)
    assert export("folded").decode() == f"main;heavy {HEAVY}\nmain;often {LIGHT}\n"
    assert "heavy\n10 samples, 99.11%" in export("flamegraph").decode()
    need("go")
    (tmp_path / "p.pb").write_bytes(gzip.decompress(export("pprof")))
    top = run("go", "tool", "pprof", "-top", tmp_path / "p.pb").stdout
    assert re.search(rf"{HEAVY} +99.11%.*heavy", top)


def test_diff_goes_by_weight(tmp_path):
    old, new = uneven(tmp_path / "old", heavy_period=1000), uneven(tmp_path / "new")
    rows = json.loads(tracectl("diff", old, new, "--json").stdout)["rows"]
    heavy = next(row for row in rows if row["name"] == "heavy")
    assert (heavy["old"], heavy["new"]) == pytest.approx((10, 99.1), abs=0.05)
