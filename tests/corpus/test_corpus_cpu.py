"""Programs that compute."""

import time

from support.corpus import quick
from support.harness import redis, run


@quick
def test_redis_lists_all_its_keys(case):
    server = case.start(redis(case.directory, "--enable-debug-command", "yes"))
    run("redis-cli", "-s", server.socket, "debug", "populate", 200_000)
    with case.recording(server):
        run("redis-cli", "-s", server.socket, "-r", 15, "keys", "*9*9*9*9*9*9*x")
    case.expect("cpu", "keysCommand")


@quick
def test_an_idle_redis_has_no_findings_and_says_so(case):
    with case.recording(case.start(redis(case.directory))):
        time.sleep(1)
    case.expect_healthy()
    assert case.crowded or case.text.startswith("No findings")
