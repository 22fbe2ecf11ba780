"""Commands that read a trace: each gives what it gives without a fault, or says why not."""

import functools

from support.harness import TRACECTL, dump, need, record, run

from faults.injection import inject
from faults.recorders import SUBJECT, health

RICH = ["-e", "+heap,memory", "--heap-interval", 1, "--call", "keep_block", "-F", 10000]
VIEWS = "calls heap info maps memory graph tree flat sched stalls stat syscalls waits".split()
FORMATS = "flamegraph folded otlp perf perfetto pprof rows speedscope".split()


def sample(directory, *options):
    """A recording that the sweeps in neighbouring folders share."""
    trace = directory.parent / f"sample{len(options)}.trc"
    if not trace.exists():
        record(directory / "sample.trc", *options, "--", SUBJECT)
        (directory / "sample.trc").rename(trace)
    return trace


class Reading:
    roles = ("client",)

    def __init__(self, words, directory, options=RICH):
        self.directory = directory
        self.output = directory / "output"
        places = {"TRACE": sample(directory, *options), "OUTPUT": self.output}
        self.argv = [TRACECTL, *(places.get(word, word) for word in words.split())]

    def run(self, fault):
        self.output.unlink(missing_ok=True)
        outcome = inject(self.directory, fault, *self.argv)
        outcome.result = self.result() if self.output.exists() else None
        return outcome

    def result(self):
        return self.output.read_bytes()

    def judge(self, outcome, clean):
        if outcome.status:
            return outcome.error()
        warned = [warning for warning in outcome.warnings if warning not in clean.warnings]
        if outcome.lines["fault"] and outcome.lines["fault"][0][1].startswith("write(0x2,"):
            return "lost a message"
        if (outcome.stdout, outcome.result) == (clean.stdout, clean.result):
            return "unaffected"
        assert warned, "the result differs, without a word"
        return "warning: " + warned[0]


class Import(Reading):
    roles = ("client", "client-child", "client-symbols")

    def __init__(self, directory):
        need("perf")
        data = directory / "perf.data"
        run("perf", "record", "-N", "-e", "cpu-clock", "-F", 10000, "-g", "-o", data, SUBJECT)
        super().__init__(f"import {data} -o OUTPUT", directory)

    def result(self):
        if self.output.stat().st_size and health(self.output)["complete"]:
            return dump(self.output)
        return None


def reading(words, **kwargs):
    return functools.partial(Reading, words, **kwargs)


READERS = {
    "summary": reading("report -i TRACE"),
    "summary-json": reading("report -i TRACE --json"),
    **{f"report-{view}": reading(f"report {view} -i TRACE") for view in VIEWS},
    "page": reading("report -i TRACE --html OUTPUT"),
    "dump": reading("dump -i TRACE"),
    "dump-json": reading("dump -i TRACE --json --comm fault*"),
    "diff": reading("diff TRACE TRACE"),
    **{f"export-{name}": reading(f"export -f {name} -i TRACE -o OUTPUT") for name in FORMATS},
    "import": Import,
}
