"""What the script that makes the kept traces shares with their test."""

import json

from support.harness import ROOT, dump, tracectl

COMPAT = ROOT / "tests/compat"
TRACES = COMPAT / "traces"
# The views whose keys are kept, by trace.
VIEWS = {
    "cpu": ["info", "stat", "flat", "tree", "graph", "histogram burn"],
    "syscalls": ["syscalls"],
    "sched": ["sched", "waits", "stalls"],
    "faults": ["maps"],
    "heap": ["heap"],
    "memory": ["memory"],
    "watch": ["watch"],
    "calls": ["calls"],
    "insn": ["insn", "memory"],
    "arm64": ["flat", "syscalls", "waits", "histogram leaf"],
    "pt": ["insn", "calls"],
}


def keys_of(value, path=""):
    """Each key at any depth that has a value, as PATH:TYPE."""
    if isinstance(value, dict):
        return {key for name, part in value.items() for key in keys_of(part, f"{path}.{name}")}
    if isinstance(value, list):
        return {key for part in value for key in keys_of(part, f"{path}[]")}
    kind = {str: "string", bool: "boolean", int: "number", float: "number"}.get(type(value))
    return {f"{path}:{kind}"} if kind else set()


def all_keys():
    """The keys that this build prints for the kept traces, by view or kind of event."""
    keys = {}
    for trace in sorted(TRACES.glob("*.trc")):
        for view in VIEWS.get(trace.stem, []):
            text = tracectl("report", *view.split(), "--json", "-i", trace).stdout
            keys.setdefault(f"report {view}", set()).update(keys_of(json.loads(text)))
        for event in dump(trace):
            keys.setdefault(f"dump {event['kind']}", set()).update(keys_of(event))
    return keys
