"""Reads the sessions that the docs show, and runs them again."""

import os
import re
import time
from dataclasses import dataclass

from support.harness import PROGRAMS, run

# A finding's kind, or a word that only code has: with an underscore, a dot or a capital inside.
NAME = re.compile(r"(?<=\d\. )\w+:|\b[A-Za-z]\w*(?:[_.][A-Za-z]|(?<=[a-z]{2})[A-Z])\w*")


@dataclass
class Step:
    command: str
    shown: str = ""


def sessions(page):
    """Each heading's steps: the lines that start with `$`, and the output under them."""
    found, step = {}, None
    for line in page.read_text().splitlines():
        if line.startswith("#"):
            heading = line.lstrip("# ")
        if line.startswith("    $ "):
            found.setdefault(heading, []).append(step := Step(line[6:]))
        elif step and (not line or line.startswith("    ")):
            step.shown += line + "\n"
        else:
            step = None
    return found


def replay(steps, pid, directory, env=os.environ):
    """Runs the steps on this process. Each must print the names that the page shows."""
    env = {**env, "PATH": f"{PROGRAMS}:{env['PATH']}"}
    for step in steps:
        command = re.sub(r"-p \d+", f"-p {pid}", step.command.removeprefix("sudo "))
        done = run("bash", "-o", "pipefail", "-c", command, cwd=directory, env=env)
        output = done.stdout + done.stderr
        print(f"$ {command}\n{output}")
        missing = [name for name in NAME.findall(step.shown) if name not in output]
        assert not missing, f"{step.command} no longer shows {missing}"
        if "--detach" in command:
            time.sleep(2)  # The night passes.
