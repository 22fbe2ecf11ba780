"""The pages for contributors name only files, functions and lines that the tree has."""

import re

import pytest
from support.harness import ROOT

FOLDERS = "bpf", "cli", "daemon", "lib", "target", "wire"
PATH = rf"`((?:{'|'.join(FOLDERS)}|docs|man|mk|packaging|scripts|tests|web)/[\w/.-]*)`"


@pytest.mark.parametrize("page", sorted(path.name for path in (ROOT / "docs").glob("*.md")))
def test_paths_exist(page):
    paths = re.findall(PATH, (ROOT / "docs" / page).read_text())
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_architectures_functions_and_examples_are_the_trees():
    page = (ROOT / "docs/architecture.md").read_text()
    code = "".join(path.read_text() for top in FOLDERS for path in (ROOT / top).rglob("*.[ch]"))
    functions = re.findall(r"`(\w+\()\)`", page)
    lines = "".join(re.findall(r"```c\n(.*?)```", page, re.DOTALL)).splitlines()
    assert functions and lines
    assert [text for text in functions + lines if text.strip() not in code] == []
