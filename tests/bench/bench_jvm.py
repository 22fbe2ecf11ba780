"""Whole stacks of javac, and the writer's memory for a machine with 50,000 compiled methods."""

import re
import time
from pathlib import Path

from figures import Figure
from support.harness import record, recording, report, run, running, tell
from support.runtimes import frames_of, share_whole
from support.service import helper_of

CLASSES, METHODS = 100, 500
METHOD = """
    static long m{0}(long n) {{
        for (long i = 0; i < n; i++)
            Main.sink += i * {0};
        return n;
    }}"""
MAIN = """
public class Main {{
    static volatile long sink;
    public static void main(String[] arguments) {{
        java.util.Scanner input = new java.util.Scanner(System.in);
        for (long n; input.hasNext(); System.out.println("done")) {{
            n = input.nextLong();
            {}
        }}
    }}
}}"""
# Each method is compiled at its first call, and keeps its own code.
COMPILE_ALL = [
    "-Xcomp",
    "-XX:TieredStopAtLevel=1",
    "-XX:ReservedCodeCacheSize=256m",
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=compileonly,C*::m*",
]


def write_sources(directory):
    methods = "".join(METHOD.format(i) for i in range(METHODS))
    calls = "".join(f"m{i}(n);\n" for i in range(METHODS))
    for i in range(CLASSES):
        text = f"class C{i} {{ {methods} static void all(long n) {{ {calls} }} }}"
        (directory / f"C{i}.java").write_text(text)
    every = "".join(f"C{i}.all(n);\n" for i in range(CLASSES))
    (directory / "Main.java").write_text(MAIN.format(every))
    return sorted(directory.glob("*.java"))


def measure(directory):
    trace = directory / "jvm.trc"
    record(trace, "-e", "cpu", "--", "javac", "-d", directory, *write_sources(directory))
    stacks = frames_of(trace, "sample")
    whole = 100 * share_whole(stacks)
    yield Figure(f"javac: whole stacks, of {len(stacks)}", "%", whole, at_least=99)

    with running("java", *COMPILE_ALL, "-cp", directory, "Main") as java:
        tell(java, "1")
        listing = run("jcmd", java.pid, "Compiler.codelist").stdout
        compiled = len(re.findall(r" C\d+\.m\d+\(", listing))
        with recording(trace, "-e", "cpu", "-F", 10000, "-p", java.pid) as client:
            tell(java, "40000")
            time.sleep(1)  # For the writer to catch up.
            status = Path(f"/proc/{helper_of(client, 'tracer-write')}/status").read_text()
    rows = report(trace, "flat", "-n", 2 * compiled)["rows"]
    named = sum(bool(re.fullmatch(r"C\d+\.m\d+", row["function"])) for row in rows)
    peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
    what = f"the writer's memory, with {named} of {compiled} compiled methods sampled"
    yield Figure(what, "MB", peak, at_most=100)
