"""The versions of each language's runtime that a test runs on."""

import os
import shutil
from pathlib import Path

import pytest

from support.harness import ROOT

# `make check-runtimes` installs the lists of scripts/runtimes/ here. Unset in `make check`.
FOLDER = os.environ.get("TRACER_RUNTIMES")


def listed(language):
    """The folder of each version in scripts/runtimes/LANGUAGE. None outside check-runtimes."""
    lines = (ROOT / "scripts/runtimes" / language).read_text().splitlines()
    return [Path(FOLDER) / line.split()[0] for line in lines if FOLDER and line[0] != "#"]


def versions(language, program):
    """Parameters for a test or a fixture: the path of Debian's program, then those listed."""
    paths = {"debian": Path("/usr/bin") / program}
    paths |= {folder.name: folder / "bin" / program for folder in listed(language)}
    return [
        pytest.param(
            path,
            id=name,
            marks=pytest.mark.skipif(not shutil.which(path), reason=f"{path} is not installed"),
        )
        for name, path in paths.items()
    ]
