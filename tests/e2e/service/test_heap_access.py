"""The heap, memory samples and the preload library for an ordinary user of a daemon."""

import os
import shutil

from support.harness import BUILD, dump, needs_root, report, rows_by, run, workload
from support.service import ALICE, machine_with

pytestmark = needs_root


def test_an_ordinary_user_gets_all_but_physical_addresses():
    with machine_with() as machine:
        programs = [workload("memory_cases"), workload("heap_ledger_static"), workload("regions")]
        for file in (*programs, BUILD / "libtracer-preload.so"):
            os.chmod(shutil.copy(file, machine.home), 0o755)

        machine.ctl(ALICE, "record", "-e", "heap,memory", "--", "./memory_cases", "heap")
        assert rows_by("data", machine.trace, "memory")["allocate_hot"]["reads"]
        assert not any(
            page["phys"] for page in report(machine.trace, "memory", "--by", "page")["rows"]
        )

        exact = ["-e", "heap", "--heap-interval", "1"]
        machine.ctl(ALICE, "record", *exact, "--", "./heap_ledger_static", 1)
        rows = report(machine.trace, "heap")["rows"]
        assert [row["allocs"] for row in rows if row["stack"][0] == "by_calloc"] == [8]

        alice = machine.user(ALICE)
        alice["env"] = {**alice["env"], "LD_LIBRARY_PATH": str(machine.home)}
        assert run(machine.home / "regions", **alice).stdout == "0\n"
        assert len(dump(machine.trace, "--kind", "mark")) == 2
