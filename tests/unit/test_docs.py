"""The docs name only files, functions, lines, views and options that the tree has."""

import re

import pytest
from support.harness import ROOT, tracectl

FOLDERS = "bpf", "cli", "daemon", "lib", "target", "wire"
PATH = rf"`((?:{'|'.join(FOLDERS)}|docs|man|mk|packaging|scripts|tests|web)/[\w/.-]*)`"
COMMAND = r"(?:tracectl |`)(record|report|dump|export|diff|snapshot|top|events) ([^`|#\n]*)"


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


def test_views_and_options_exist():
    text = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    wanted = {}
    for command, rest in re.findall(COMMAND, text):
        view = re.findall(r"^[a-z]+", rest) if command == "report" else []
        options = re.findall(r"(?<!\S)--?[a-zA-Z][\w-]*", rest.split("-- ")[0])
        wanted.setdefault((command, *view), set()).update(options)
    assert ("report", "requests") in wanted
    for command, options in wanted.items():
        known = re.findall(r"--?[a-zA-Z][\w-]*", tracectl(*command, "--help").stdout)
        assert options - set(known) == set(), command
