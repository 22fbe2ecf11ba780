"""Uprobes and watchpoints on Debian's kernels, whose verifiers and ways to attach differ."""

from support.harness import dump, report, workload


def test_heap_and_watch(guest, scene):
    guest.put("/opt/tests", workload("heap_ledger_static"), workload("memory_cases"))
    scene.run(
        """
        tracectl record -e heap --heap-interval 1 -- /opt/tests/heap_ledger_static 1
        tracectl record -e memory --watch counter -o watch.trc -- /opt/tests/memory_cases watched
        """
    )
    rows = report(scene.trace, "heap")["rows"]
    assert [row["live_allocs"] for row in rows if row["stack"][0] == "by_calloc"] == [8]
    values = [int(hit["value"], 16) for hit in dump(scene / "watch.trc", "--kind", "watch")]
    assert values == [*range(1, 101), *range(1001, 1101)]


def test_the_verifier_accepts_a_sampled_heap(guest, scene):
    guest.put("/opt/tests", workload("heap_ledger_static"))
    scene.run("tracectl record -e heap --heap-interval 64 -- /opt/tests/heap_ledger_static 1")
    assert report(scene.trace, "heap")["rows"]
