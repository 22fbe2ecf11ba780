"""Runs every Check program, as built for release and under ASan and UBSan."""

import subprocess

import pytest
from support.harness import BUILD, ROOT

PROGRAMS = sorted(f"{p.parent.name}/{p.stem}" for p in (ROOT / "tests/unit").glob("*/test_*.c"))


@pytest.mark.parametrize("flavour", [".", "asan"], ids=["plain", "sanitized"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_check_program(program, flavour):
    done = subprocess.run(
        [BUILD / flavour / "tests/unit" / program], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
