"""What `report heap` takes for growth where only one block in many is sampled."""

from support.harness import report
from support.scripted import MS, Script

INTERVAL = 512 << 10


def growth(tmp_path, *lives):
    """Each 25 ms has a sampled block with each of these lives; None is for good."""
    script = Script(events="heap").thread("app")
    script.add("heap_start", 0, interval=INTERVAL)
    for step in range(1, 40):
        for i, life in enumerate(lives):
            time, addr = step * 25 * MS + i * MS, (step * len(lives) + i) << 12
            script.add("alloc", time, stack=["main", "keep"], addr=addr, size=64, interval=INTERVAL)
            if life and time + life < 1000 * MS:
                script.add("free", time + life, addr=addr)
    (row,) = report(script.write(tmp_path / "heap.trc"), "heap")["rows"]
    return row["growth_bytes"]


def test_temporaries_from_the_same_code_do_not_hide_a_leak(tmp_path):
    alone = growth(tmp_path, None)
    # A temporary raises the earlier peak by a sample, which counts double in the last quarter.
    assert alone > 15 * INTERVAL and growth(tmp_path, None, 1000, 1000) > alone - 3 * INTERVAL


def test_blocks_that_come_and_go_are_no_growth(tmp_path):
    assert growth(tmp_path, 300 * MS, 1000) == 0
