"""The heap's report never says that nothing grows while resident memory does."""

import re
import sys

import pytest
from support.harness import needs_root, record, report, tracectl, unsanitized
from support.scripted import MS, Script

MIB = 1 << 20

# Prints how far its private memory has risen, by the kernel's count.
GROWER = """
import mmap, re, sys, time
def private():
    return 1024 * int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1])
def objects():
    return [{"name": str(i)} for i in range(2000)]
def pages():
    block = mmap.mmap(-1, 512 << 10, mmap.MAP_PRIVATE)
    block.write(bytes(512 << 10))
    return block
time.sleep(0.3)
before, kept = private(), []
for _ in range(40):
    kept.append(globals()[sys.argv[1]]())
    time.sleep(0.01)
time.sleep(0.3)
print(private() - before)
"""


def grow(trace, how, *options):
    rise = int(
        record(trace, "-e", "heap", *options, "--", sys.executable, "-c", GROWER, how).stdout
    )
    heap = report(trace, "heap")
    # The interpreter's start-up may come after the first reading.
    assert 15 * MIB < rise and rise - MIB <= heap["resident_rise_bytes"] <= rise + 8 * MIB
    return rise, heap


@needs_root
@unsanitized("the preload library must be the allocator")
def test_small_objects_that_python_frees_as_it_exits_have_grown(trace):
    grow(trace, "objects")
    assert "Resident memory grew by" in tracectl("report", "-i", trace).stdout
    # The default interval gives 40 samples, of which growth_bytes rests on the last ten.
    rise, heap = grow(trace, "objects", "--heap-interval", "16K")
    assert "objects" in heap["rows"][0]["stack"] and heap["rows"][0]["growth_bytes"] > rise / 5


@needs_root
@unsanitized("the preload library must be the allocator")
def test_growth_that_no_block_explains_is_said(trace):
    assert "outside the recorded blocks" in grow(trace, "pages")[1]["notes"][0]
    for view in [], ["heap"], ["heap", "--oneline"], ["heap", "--verbose"]:
        shown = tracectl("report", *view, "-i", trace).stdout
        assert "Resident memory grew by" in shown
        assert "growing   by 0 B" not in shown and not re.search(r"Growing.*\n(.+\n)* *0 B", shown)


@pytest.mark.parametrize(
    "freed, grows, words",
    [("", True, "still live"), ("last", True, "as the program ended"), ("early", False, "again")],
)
def test_a_rise_is_put_down_to_what_the_blocks_did(trace, freed, grows, words):
    """40 blocks of 1 MiB, one each 10 ms. If they are freed early, the program works on."""
    script = Script(events="heap").thread("app").add("heap_start", 0, method=1, interval=1)
    script.add("resident", 1, tid=0, private_bytes=3 * MIB)
    for i in range(1, 41):
        script.add("alloc", 10 * i * MS, stack=["keep"], addr=i * MIB, size=MIB, interval=1)
        script.add("resident", 10 * i * MS, tid=0, private_bytes=(3 + i) * MIB)
        if freed:
            script.add("free", 410 * MS, addr=i * MIB)
        if freed == "early":
            script.add("alloc", (410 + 10 * i) * MS, stack=["other"], addr=8, size=8, interval=1)
    heap = report(script.add("exit", 900 * MS).write(trace), "heap", "--sort", "peak")
    assert heap["resident_rise_bytes"] == 40 * MIB and words in heap["notes"][0]
    assert (heap["rows"][0]["growth_bytes"] > 10 * MIB) == grows
    assert report(trace, "heap", "--from", "205ms")["resident_rise_bytes"] == 19 * MIB
