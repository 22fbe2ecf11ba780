"""The tarball's service under systemd, set up as the manual says, in a guest without the .deb."""

import json
import re

import guest as vm
import pytest
from support.harness import ROOT, workload
from support.tarball import make_tarball

RECORD = """
useradd --create-home --groups tracer member
cd /home/member
as_member() { setpriv --reuid member --regid member --init-groups "$@"; }
as_member /opt/tracer/bin/tracectl record -- /opt/tests/scripted calls=42 >&2
as_member /opt/tracer/bin/tracectl report syscalls --json
"""


@pytest.mark.xdist_group("tarball")
def test_a_member_records_through_the_tarballs_service():
    manual = (ROOT / "docs/installing.md").read_text()
    set_up = re.findall(r"^    sudo (.* /opt/tracer/.*)$", manual, re.MULTILINE)
    assert len(set_up) == 3
    with vm.boot("6.1") as guest:
        guest.put("/opt/tests", make_tarball(), workload("scripted"))
        guest.run("\n".join(["tar -C /opt -xf /opt/tests/tracer-*.tar.gz", *set_up]))
        rows = json.loads(guest.run(RECORD).stdout)["rows"]
    assert {row["name"]: row["calls"] for row in rows}["getppid"] == 42
