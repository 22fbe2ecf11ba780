"""Traces written from a script, so that a test knows every figure in them exactly."""

import subprocess

from support.harness import BUILD

START = 10**9  # What the scripts' times count from.
MS = 10**6
RUNNING, RUNNABLE, BLOCKED = 1, 2, 3
REAL_START = 1_700_000_000 * 10**9

HOSTILE = [
    b"</script><img src=x onerror='document.title=1'>&amp;]]><!--",
    b"quote\"' back\\slash\\",
    b"semi;colon 17",
    b"new\nline\r\ttab",
    b"esc\x1b[31m\x1b]0;title\x07\x7f\xc2\x9b",
    b"bad\xff\xfe\xed\xa0\x80\xf8\x88\x80\x80\x80\xe2\x82",
    "wide \u6f22\u5b57 reversed \u202e separator \u2028 \uffff".encode(),
    b"vector<" + b"pair<int,long>," * 7000 + b">",
]


def _encode(value):
    if isinstance(value, int):
        return str(value % 2**64)
    if isinstance(value, list):
        return ",".join(n if n[:1] in ("?", "!") else _encode(n) for n in value)
    return (value.encode() if isinstance(value, str) else value).hex()


class Script:
    """Events may be added in any order. A stack is a list of names from the outermost."""

    def __init__(self, **info):
        self.info = {"host": "scripted", "start_real_ns": str(REAL_START), **info}
        self.events = []

    def add(self, kind, time, tid=10, pid=10, cpu=0, **fields):
        words = [f"{key}={_encode(value)}" for key, value in fields.items()]
        self.events.append((time, " ".join([f"{kind} {time} {cpu} {pid} {tid}", *words])))
        return self

    def thread(self, comm, tid=10, pid=10, state=RUNNING, cpu=0):
        return self.add("thread", 0, tid, pid, cpu, comm=comm, state=state, state_since_ns=START)

    def samples(self, stack, count, start=0, step=MS, event="cpu-clock", **where):
        for i in range(count):
            self.add("sample", start + i * step, event=event, period=MS, stack=stack, **where)
        return self

    def flush(self, time):
        """Ends a chunk."""
        self.events.append((time, f"end {time}"))
        return self

    def segment(self, time):
        """Begins a segment, with a checkpoint of the threads and mappings."""
        self.events.append((time, f"segment {time}"))
        return self

    def write(self, path, end=1000 * MS):
        lines = [f"info {key} {_encode(value)}" for key, value in self.info.items()]
        lines += [line for _, line in sorted(self.events, key=lambda event: event[0])]
        text = "\n".join([*lines, f"end {end}", ""])
        with open(path, "wb") as out:
            subprocess.run(
                [BUILD / "tests/tools/make_trace"], input=text.encode(), stdout=out, check=True
            )
        return path


def profile(**info):
    """One second of two processes: 1,000 samples, 110 syscalls, a mark and a few switches."""
    script = Script(events="cpu,syscalls,sched", **info)
    script.thread("app").thread("helper", tid=11, state=BLOCKED, cpu=1)
    script.thread("other", tid=20, pid=20)
    script.samples(["main", "parse", "lex"], 500)
    script.samples(["main", "walk", "walk", "walk", "lex"], 100, start=500 * MS)
    script.samples(["main", "walk", "walk"], 200, start=600 * MS, tid=11, cpu=1)
    script.samples(["main", "?"], 150, start=800 * MS, tid=20, pid=20)
    script.samples(["!1", "emit"], 50, start=950 * MS, tid=20, pid=20)
    for i in range(1, 101):
        script.add("syscall", i * MS, nr=0, duration_ns=i * 1000, ret=-11 if i % 10 == 0 else 8)
    for i in range(10):
        script.add("syscall", (900 + i) * MS, nr=1, duration_ns=5000, ret=1)
    script.add("wakeup", 590 * MS, tid=11, waker_tid=10, waker_pid=10)
    script.add("switch_in", 600 * MS, tid=11, cpu=1)
    script.add("switch_out", 800 * MS, tid=11, cpu=1, state=RUNNABLE)
    script.add("switch_in", 830 * MS, tid=11, cpu=0)
    script.add("switch_out", 840 * MS, tid=11, cpu=0, state=BLOCKED)
    return script.add("mark", 500 * MS, text="halfway")


def shop(**info):
    """Three requests served: one that asks Redis, a 404 and a 503. A fourth is never answered."""
    script = Script(events="cpu,sched,requests", **info).thread("shop")
    served = {"protocol": 0, "role": 0, "socket": "front", "peer": "10.0.0.9"}
    script.add("request_start", 10 * MS, id=0, name="GET /cart/{id}", queued_us=2000, **served)
    script.add("request_start", 11 * MS, id=1, name="GET", protocol=4, role=1, peer="[::1]:6379")
    script.add("switch_out", 12 * MS, state=BLOCKED)
    script.add("wakeup", 17 * MS).add("switch_in", 18 * MS)
    script.add("request_end", 19 * MS, id=1)
    script.add("request_end", 20 * MS, id=0, status=200)
    for time, status in (30, 404), (40, 503):
        script.add("request_start", time * MS, id=0, name=f"POST /{status}", **served)
        script.add("request_end", (time + 1) * MS, id=0, outcome=1, status=status)
    script.samples(["main", "spin"], 940, start=50 * MS)
    return script.add("request_start", 900 * MS, id=0, name="GET /slow", **served)


def hostile():
    """Each of HOSTILE in every place where a traced program's text can be."""
    script = Script(host=HOSTILE[0], command=HOSTILE[4], events="cpu,sched")
    for i, text in enumerate(HOSTILE):
        who = {"tid": 10 + i, "pid": 10 + i}
        script.thread(text[:15], **who)
        script.add("command", 0, argv=text + b"\0", **who)
        script.add("mapping", 0, start=4096, size=4096, prot=3, path=text, **who)
        script.samples(["main", text, text], 10, start=(1 + 20 * i) * MS, **who)
        script.add("fault", 200 * MS, addr=4096, **who)
        script.add("syscall", 300 * MS, nr=2, duration_ns=1000, ret=3, path=text, **who)
        script.add("mark", 400 * MS, text=text, **who)
        script.add("note", 400 * MS, text=text[:200], tid=0, pid=0)
        script.add("lost", 400 * MS, count=1, what=text[:200], cure=text[:200], tid=0, pid=0)
        script.add("alloc", 500 * MS, stack=["main", text], addr=8192, size=64, interval=1, **who)
    return script
