"""A writer has an identity and an address space of its own."""

import re
from pathlib import Path

from support.harness import needs_root, tracectl, unsanitized
from support.service import ALICE, BOB, descendants, machine_with, obedient, proc_text, status_field

pytestmark = needs_root


def writers(server):
    return [pid for pid in descendants(server.pid) if proc_text(pid, "comm") == "tracer-write\n"]


def private_memory(pid):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) rw-p", proc_text(pid, "maps"), re.MULTILINE):
            memory.seek(int(start, 16))
            yield memory.read(int(end, 16) - int(start, 16))


def test_roots_writers_share_their_user_with_nobody():
    with machine_with() as machine, obedient() as target:
        for name in ("one", "two"):
            args = ("-e", "cpu", "-p", target.pid, "--ring", "1M", "--detach", name)
            tracectl("record", *args, env=machine.server.env)
        uids = {status_field(pid, "Uid") for pid in writers(machine.server)}
    known = {line.split(":")[2] for line in Path("/etc/passwd").read_text().splitlines()}
    assert len(uids) == 2 and not uids & known


@unsanitized("its shadow memory is too large to read")
def test_a_writer_holds_nothing_of_other_requests():
    def holds(pid, name):
        return any(name.encode() in block for block in private_memory(pid))

    with machine_with() as machine, machine.target(ALICE) as hers, machine.target(BOB) as his:
        for uid, target, name in ((ALICE, hers, "alices-secret"), (BOB, his, "bobs-own-name")):
            machine.ctl(uid, "record", "-e", "cpu", "-p", target.pid, "--ring=1M", "--detach", name)
        bobs = [pid for pid in writers(machine.server) if status_field(pid, "Uid") == str(BOB)]
        assert holds(bobs[0], "bobs-own-name") and holds(machine.server.pid, "alices-secret")
        assert not any(holds(pid, "alices-secret") for pid in bobs)
