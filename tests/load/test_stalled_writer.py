"""A writer that stands still for longer than any timeout, as behind a pipe that nobody reads."""

import os
import signal
import time

from support.harness import daemon, needs_root, recording, report, run, running, tell
from support.load_checks import children

pytestmark = needs_root
SOURCE = """
#include <stdio.h>
#include <unistd.h>
__attribute__((noipa)) int counted(int n) { return n * 3; }
int main(void) { int sum = 0; sleep(2); for (int i = 0; i < 10; i++) sum += counted(i);
    printf("%d\\n", sum); }
"""


def test_probes_are_planned_rightly_after_a_long_stall(tmp_path):
    trace, program = tmp_path / "trace.trc", tmp_path / "program"
    run("gcc", "-O1", "-x", "c", "-", "-o", program, input=SOURCE)
    script = f"echo ready; read _; /bin/sleep 1; echo slept; read _; {program}; read _"
    with daemon(tmp_path) as server, running("sh", "-c", script) as shell:
        shell.stdout.readline()
        with recording(trace, "-p", shell.pid, "--call", "counted@*", env=server.env):
            (writer,) = children(*children(server.pid))
            os.kill(writer, signal.SIGSTOP)
            try:
                assert tell(shell) == "slept"
                time.sleep(62)
            finally:
                os.kill(writer, signal.SIGCONT)
            assert tell(shell) == "135"
    assert [row["calls"] for row in report(trace, "calls")["rows"]] == [10]
