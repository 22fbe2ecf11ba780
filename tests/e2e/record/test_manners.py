"""How tracectl behaves on a terminal, in a pipe, and when it is mistyped."""

import contextlib
import os
import pty
import re
import shutil
import subprocess
import termios
import time

import pytest
from support.harness import TRACECTL, need, needs_root, run, running, tracectl, wait_until, workload
from support.scripted import MS, Script, profile


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    script = profile().samples(["main", "long" * 100], 600)
    return script.write(tmp_path_factory.mktemp("manners") / "profile.trc")


def read_all(master):
    output = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(master, 65536):
            output += chunk
    os.close(master)
    return output.decode()


def on_terminal(*args, columns=80, **env):
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (24, columns))
    env = {"PATH": os.environ["PATH"], "TERM": "xterm", "PAGER": "", **env}
    with subprocess.Popen([TRACECTL, *args], stdin=slave, stdout=slave, stderr=slave, env=env):
        os.close(slave)
        return read_all(master)


def test_colour_only_on_a_terminal(trace):
    assert "\x1b[1m" in on_terminal("report", "-i", trace)
    assert "\x1b" not in on_terminal("report", "-i", trace, NO_COLOR="1")
    assert "\x1b" not in on_terminal("report", "-i", trace, TERM="dumb")
    assert "\x1b" not in tracectl("report", "-i", trace).stdout


def test_tables_fit_the_terminal_and_are_whole_in_a_pipe(trace):
    lines = on_terminal("report", "flat", "-i", trace, columns=64, NO_COLOR="1").splitlines()
    assert max(len(line) for line in lines if "%  " in line) == 64
    assert "long" * 100 in tracectl("report", "flat", "-i", trace).stdout


def test_pager(trace):
    assert "paged: Calls: 110" in on_terminal(
        "report", "syscalls", "-i", trace, PAGER="sed 's/^/paged: /'"
    )
    assert "paged: Before" in on_terminal("diff", trace, trace, PAGER="sed 's/^/paged: /'")
    assert on_terminal("dump", "-i", trace, PAGER="true") == ""
    assert "paged" not in tracectl("dump", "-i", trace, env={"PAGER": "echo paged"}).stdout


def test_binary_formats_stay_off_the_terminal(trace):
    assert "name a file with -o" in on_terminal("export", "--format", "pprof", "-i", trace)


@pytest.mark.parametrize("trap", ["", "trap '' PIPE;"])
@pytest.mark.parametrize("command", ["dump", "export --format rows"])
def test_a_closed_pipe_ends_it_quietly(trace, trap, command):
    done = run("sh", "-c", f'{trap} "$0" {command} -i "$1" | head -n 1', TRACECTL, trace)
    assert (done.stdout.count("\n"), done.stderr) == (1, "")


@pytest.mark.parametrize(
    "command", ["report flat", "dump", "export --format pprof", "export --format folded"]
)
def test_a_full_disk_is_a_failure(trace, command):
    done = run("sh", "-c", f'"$0" {command} -i "$1" > /dev/full', TRACECTL, trace, status=1)
    assert "No space left" in done.stderr


@pytest.mark.parametrize(
    "command, advice",
    [
        ("reprot", "did you mean 'report'"),
        ("report syscall", "did you mean 'syscalls'"),
        ("report flat --strip-unkown", "did you mean '--strip-unknown'"),
        ("report flat --by colour", "function, line, object"),
        ("report flat --limit", "needs a value"),
        ("report flat --limit many", "--limit"),
        ("report flat --from soon", "--from"),
        ("report flat --from 2s --to 1s", "later than"),
        ("report flat extra", "unexpected 'extra'"),
        ("report histogram", "needs a FUNCTION"),
        ("dump --kind smaple", "did you mean 'sample'"),
        ("export --format flame", "did you mean 'flamegraph'"),
    ],
)
def test_a_mistake_gets_one_line_of_advice(trace, command, advice):
    first, *rest = command.split()
    errors = tracectl(first, "-i", trace, *rest, status=2).stderr
    assert advice in errors and errors.count("\n") == 1


def test_help_has_examples_for_every_command_and_view():
    def listed(heading, *args):
        text = tracectl(*args, "--help").stdout.split(heading)[1].split("\n\n")[0]
        return re.findall(r"^  (\S+)", text, re.M)

    views = [["report", view] for view in listed("Views:", "report")]
    commands = [[command] for command in listed("Commands:")]
    assert ["report", "flat"] in views and ["diff"] in commands
    for words in commands + views:
        assert "tracectl" in tracectl(*words, "--help").stdout.split("Examples:\n")[1], words


def test_a_failed_export_leaves_the_old_file(tmp_path):
    trace = Script().samples(["a"], 1).write(tmp_path / "t.trc")
    (tmp_path / "out").write_text("precious")
    tracectl(
        "export", "-f", "folded", "--event", "none", "-i", trace, "-o", tmp_path / "out", status=1
    )
    assert (tmp_path / "out").read_text() == "precious"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "t.trc"]


def test_the_advice_for_a_bad_page_names_no_other_option(tmp_path):
    Script().samples(["a"], 1).write(tmp_path / "trace.trc")
    done = tracectl("report", "--html", "absent/page.html", cwd=tmp_path, status=1)
    assert done.stderr.endswith("; name another file to write\n")


@pytest.mark.parametrize("command", ["report --html", "export -f folded -o"])
def test_a_trace_is_not_written_over(tmp_path, command):
    trace = Script().samples(["a"], 1).write(tmp_path / "trace.trc")
    assert "is a trace" in tracectl(*command.split(), trace, cwd=tmp_path, status=2).stderr
    assert list(tmp_path.iterdir()) == [trace]


@pytest.mark.parametrize("to_stdout", [False, True])
def test_progress_shows_unless_the_output_may_share_its_screen(tmp_path, to_stdout):
    script = Script().samples(["main"], 3000, step=MS // 10)
    trace = script.flush(150 * MS).write(tmp_path / "t.trc")
    os.mkfifo(fifo := tmp_path / "fifo")
    master, slave = pty.openpty()
    shell = f'exec "$0" export -f rows -i "$1" {">" if to_stdout else "-o"} "$2"'
    with running("sh", "-c", shell, TRACECTL, trace, fifo, stderr=slave, env={"TERM": "xterm"}):
        os.close(slave)
        with open(fifo, "rb") as rows:
            rows.read(1)
            time.sleep(0.6)  # The full FIFO holds it in its first chunk, until the work is long.
            assert rows.read().count(b'"kind":"sample"') == 3000
        shown = read_all(master)
    assert re.fullmatch(
        "" if to_stdout else r"(\rReading \[[# ]+\] +\d+%(, pass \d)?)+\r\x1b\[K", shown
    )


@needs_root
def test_hostile_text_in_top(tmp_path):
    program = tmp_path / os.fsdecode(b"\x1b[31m\n\xff\xc2\x9b<b>")
    shutil.copy(workload("report_phases"), program)
    with running(program, 5, 2, 10, "forever") as target:
        text = tracectl("top", "-p", target.pid, "-n", 1, text=False).stdout.decode()
    assert r"\x1b[31m\n\xff\xc2\x9b<b>" in text
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)


@needs_root
def test_top_under_tmux(tmp_path):
    need("tmux")

    def tmux(*args, **kwargs):
        return run("tmux", "-S", tmp_path / "tmux.sock", "-f", "/dev/null", *args, **kwargs).stdout

    def screen_with(*words):
        screen = tmux("capture-pane", "-p")
        return screen if all(word in screen for word in words) else None

    with running(workload("report_phases"), 5, 2, 10, "forever") as target:
        script = f"{TRACECTL} top -p {target.pid}; echo status $?; stty -a; read line"
        tmux("new-session", "-d", "-x", 80, "-y", 24, "sh", "-c", script)
        try:
            screen = wait_until(
                lambda: screen_with("burn", "getppid", "nap < main"), "a full screen"
            )
            assert screen.startswith("The last")
            tmux("send-keys", "q")
            screen = wait_until(lambda: screen_with("status 0", " icanon"), "top to end")
            assert "burn" not in screen and target.poll() is None
        finally:
            tmux("kill-server", status=None)


@needs_root
def test_top_without_a_terminal():
    with running(workload("report_phases"), 5, 2, 10, "forever") as target:
        text = tracectl("top", "-p", target.pid, "-n", 1).stdout
    assert text.count("On the CPU") == 1 and "\x1b" not in text
    errors = tracectl("top", "-p", target.pid, status=1).stderr
    assert str(target.pid) in errors and errors.count("\n") == 1
