"""What is too slow for every run, but needs no guest: lintian, a clone, the tarball, the shells."""

import json
import os
import pty
import shutil

import pytest
from support.harness import BUILD, ROOT, need, run, running, workload
from support.tarball import SYSROOT, Container

COMPLETION = ROOT / "packaging/completion"
SHELLS = {
    "bash": (
        ["bash", "--norc", "-i"],
        f". /usr/share/bash-completion/bash_completion; . {COMPLETION}/tracectl.bash",
    ),
    "zsh": (
        ["zsh", "-fi"],
        f"bindkey -e; fpath+={COMPLETION}; autoload compinit; compinit -uD",
    ),
}
COMPLETIONS = {
    "doc\t": "doctor",
    "--socket s repo\t": "--socket s report",
    "report sysc\t--js\t": "report syscalls --json",
    "report flat -i som\t": "report flat -i some.trc",
    "record --no-ch\t-e cpu,sysca\t": "record --no-children -e cpu,syscalls",
    "export --format ppr\t": "export --format pprof",
}


def test_lintian_has_no_complaint():
    need("lintian")
    (changes,) = BUILD.glob("deb/*.changes")
    run("lintian", "--fail-on", "error,warning", changes)


def test_install_from_a_clone(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    clone = tmp_path / "clone"
    run("git", "clone", "--depth", 1, ROOT.as_uri(), clone)
    bare = {"PATH": os.environ["PATH"]}
    # Unoptimised for speed; warnings are the ordinary build's to find.
    run("make", "-C", clone, "-j2", "CFLAGS=-O0 -w", f"PREFIX={tmp_path}", "install", env=bare)
    shutil.rmtree(clone)
    tracectl = tmp_path / "bin/tracectl"
    run(tracectl, "record", "--", workload("scripted"), "calls=42", cwd=tmp_path)
    rows = json.loads(run(tracectl, "report", "syscalls", "--json", cwd=tmp_path).stdout)["rows"]
    assert {row["name"]: row["calls"] for row in rows}["getppid"] == 42


@pytest.mark.xdist_group("tarball")  # Two must not make it at once.
def test_install_from_the_tarball(tmp_path):
    """The container has nothing else but glibc 2.28."""
    container = Container(tmp_path)
    shutil.copytree(SYSROOT / "lib64", tmp_path / "lib64", symlinks=True)
    (tmp_path / "lib").symlink_to("lib64")
    container.check_a_process_of_the_hosts()
    container.check_the_heap_of_its_own_program()
    container.check_every_source()


@pytest.mark.parametrize("shell", SHELLS)
def test_completion(tmp_path, shell):
    need(shell)
    argv, set_up = SHELLS[shell]
    (tmp_path / "some.trc").touch()
    # Ctrl-A goes to the line's start, to make it print itself.
    keys = "".join(f"tracectl {typed}\x01echo >>completed \n" for typed in COMPLETIONS)
    environment = {"PATH": f"{BUILD}:{os.environ['PATH']}", "TERM": "xterm", "HOME": str(tmp_path)}
    terminal, line = pty.openpty()
    streams = {"stdin": line, "stdout": line, "stderr": line}
    with running("setsid", "-cw", *argv, cwd=tmp_path, env=environment, **streams):
        os.close(line)
        with open(terminal, "r+b", buffering=0) as screen:
            for text in set_up + "\n", keys:
                screen.write(f"{text}echo $((6 * 7))nd\n".encode())
                shown = b""
                while b"42nd" not in shown:
                    shown += screen.read(4096)
    completed = (tmp_path / "completed").read_text().splitlines()
    assert completed == [f"tracectl {words}" for words in COMPLETIONS.values()]
