"""The workload tests/workloads/known_calls.c."""

import contextlib

from support.harness import running, workload


@contextlib.contextmanager
def known_calls(*prefix):
    """The running workload; .old_tids are its two waiting threads."""
    with running(*prefix, workload("known_calls")) as process:
        word, *tids = process.stdout.readline().split()
        assert word == "ready"
        process.old_tids = [int(tid) for tid in tids]
        yield process
