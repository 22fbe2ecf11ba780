"""Every way in which tracectl reads a trace, as its own help lists them."""

import re

from support.harness import tracectl


def _listed(heading, *command):
    section = tracectl(*command, "--help").stdout.split(f"\n{heading}:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in section.splitlines()]


def views(function):
    """Each view in each of its groupings, as arguments. function is for the histogram."""
    for view in _listed("Views", "report"):
        yield ["report", view, function] if view == "histogram" else ["report", view]
        for grouping in re.findall(r"With --by (\w+),", tracectl("report", view, "--help").stdout):
            yield ["report", view, "--by", grouping]
    for grouping in ("line", "object", "thread", "process"):
        yield ["report", "flat", "--by", grouping]
    yield ["report", "calls", "--tree"]


def exports():
    for form in _listed("Formats", "export"):
        yield ["export", "--format", form]
    for measure in ("waits", "heap", "live"):
        yield ["export", "--format", "flamegraph", "--measure", measure]


def readings(function, page):
    """The above, the summary, the page, dump and diff. on() adds the trace."""
    whole = [["report"], ["report", "--html", page], ["dump"], ["dump", "--json"], ["diff"]]
    return [*whole, *views(function), *exports()]


def on(reading, trace):
    return [*reading, trace, trace] if reading[0] == "diff" else [*reading, "-i", trace]
