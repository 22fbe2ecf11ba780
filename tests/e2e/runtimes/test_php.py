"""PHP's frames, against debug_backtrace()."""

import json
import os
import signal
import socket
import struct
import types
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.harness import ROOT, needs_root, record, recording, run, running, wait_until
from support.runtimes import assert_stacks_match, frames_of, names, places, share_whole, versions
from support.scenes import (
    assert_refused,
    assert_spins_as,
    in_generated_code,
    objects_between,
    patched,
    play,
    record_asleep,
    spinning,
    with_function,
)

pytestmark = needs_root

SCENES = ROOT / "tests/workloads/php_scenes.php"


@pytest.fixture(scope="module", params=versions("php", "php"))
def php(request):
    version = run(request.param, "-n", "-r", "echo PHP_VERSION;").stdout
    # A script that is new would not be cached. From 8.5 the cache is not an extension.
    opcache = ["-dopcache.enable_cli=1", "-dopcache.file_update_protection=0"]
    opcache += ["-dzend_extension=opcache"] * (version < "8.5")
    return types.SimpleNamespace(
        path=request.param, argv=[request.param, "-n"], version=version, opcache=opcache
    )


@pytest.fixture(scope="module")
def played(php, tmp_path_factory):
    return play(tmp_path_factory.mktemp("php") / "trace.trc", *php.argv, SCENES, options=())


def test_samples(php, played):
    """Methods, closures, recursion, generators, a callback, eval() and a fiber."""
    truths = [v for scene, v in played.truths.items() if scene not in ("wait", "three quarters")]
    assert len(truths) == 11 + (php.version >= "8.1")
    assert_spins_as(played.samples, "php", truths)
    assert share_whole(played.samples) >= 0.99
    assert "native frames" not in played.said


def test_the_interpreter_is_hidden_unless_asked_for(played):
    assert not with_function(spinning(played.samples), "execute_ex")
    assert with_function(frames_of(played.trace, "sample", "--native"), "execute_ex")


def test_shares_of_lines_that_call_nothing(played):
    innermost = [own[0] for stack in played.samples if (own := places(stack, "php"))]
    lines = Counter(line for function, _, line in innermost if function == "shares")
    assert lines[played.truths["three quarters"]] / lines.total() == pytest.approx(0.75, 0.15)


def test_waits(played):
    truth = [("usleep", "", None), *played.truths["wait"]]
    assert_stacks_match(frames_of(played.trace, "wait"), "php", truth)


def test_a_thread_that_sleeps_throughout(php, trace):
    truth = [("fgets", "", None), *record_asleep(trace, *php.argv, SCENES, "asleep")["asleep"]]
    assert_stacks_match(frames_of(trace, "wait"), "php", truth)


def test_a_short_script(php, trace):
    source = "function work() {\n while (getrusage()['ru_utime.tv_usec'] < 200000);\n}\nwork();"
    record(trace, "-e", "cpu", "--", *php.argv, "-r", source)
    truth = [("work", "Command line code", 2), ("{main}", "Command line code", 4)]
    stacks = with_function(frames_of(trace, "sample"), "getrusage")
    assert_stacks_match(stacks, "php", truth, at_least=20)


def test_a_library_stands_between_its_caller_and_its_callback(php, trace):
    argv = [php.path, SCENES, "library"]  # With the extensions that its php.ini loads.
    if "FFI" not in run(php.path, "-m").stdout.split():
        pytest.skip("this build has no FFI")
    played = play(trace, *argv)
    stacks = spinning(played.samples)
    assert len(stacks) >= 10
    for stack in stacks:
        assert "libc.so" in objects_between(stack, "compare", "library"), names(stack)


@pytest.mark.parametrize("mode", ["tracing", "function"])
def test_compiled_code(php, trace, mode):
    argv = [*php.argv, *php.opcache, "-dopcache.jit_buffer_size=16M", f"-dopcache.jit={mode}"]
    played = play(trace, *argv, SCENES, "jit")
    if not played.truths["compiles"]:
        pytest.skip("this build's JIT compiler is off")
    assert_spins_as(played.samples, "php", [played.truths["jit"]], whole=False)
    # While it compiles, the native frames end at its code.
    assert share_whole(spinning(played.samples)) > 0.9
    compiled = in_generated_code(spinning(frames_of(trace, "sample", "--native")))
    assert len(compiled) >= 20
    assert {places(stack, "php")[0][2] for stack in compiled} == {None}, "its line is not saved"


def test_a_compiled_pattern_leaves_the_functions_right(php, trace):
    played = play(trace, *php.argv, SCENES, "pattern")
    stacks = with_function(in_generated_code(played.samples), "pattern")
    (name, file, _), main = truth = list(map(tuple, played.truths["pattern"]))
    # From 8.4 some built-in functions have no frame.
    wanted = (
        [("preg_match", "", None), *truth] if php.version < "8.4" else [(name, file, None), main]
    )
    assert {tuple(places(stack, "php")) for stack in stacks} == {tuple(wanted)}
    assert all({"[truncated]", "__libc_start_main"} & set(names(stack)) for stack in stacks)


def request(address, script, scene=""):
    """The body of the answer to one FastCGI request."""

    def message(kind, content=b""):
        return struct.pack(">BBHHxx", 1, kind, 1, len(content)) + content

    variables = {"SCRIPT_FILENAME": str(script), "REQUEST_METHOD": "GET", "SCENE": scene}
    pairs = b"".join(
        struct.pack(">BI", len(name), len(value) | 1 << 31) + (name + value).encode()
        for name, value in variables.items()
    )
    begin, parameters, stdin, stdout = 1, 4, 5, 6
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(address))
        client.sendall(message(begin, struct.pack(">H6x", 1)) + message(parameters, pairs))
        client.sendall(message(parameters) + message(stdin))
        answer, output = client.makefile("rb"), b""
        while header := answer.read(8):
            _, kind, _, size, padding = struct.unpack(">BBHHBx", header)
            content = answer.read(size + padding)[:size]
            output += content * (kind == stdout)
    return output.decode().partition("\r\n\r\n")[2]


@contextmanager
def workers(php, directory, lifetime, *options):
    """php-fpm, or else php-cgi, with one worker that is forked anew after so many requests."""
    address = directory / "socket"
    fpm = php.path.parents[1] / f"sbin/php-fpm{php.version[:3]}"
    settings = ["error_log = /dev/null", "[pool]", f"listen = {address}", "pm = static"]
    settings += ["pm.max_children = 1", f"pm.max_requests = {lifetime}"]
    (directory / "fpm.conf").write_text("\n".join(settings))
    argv = [fpm, "--nodaemonize", "--allow-to-run-as-root", "-y", directory / "fpm.conf"]
    if not fpm.exists():
        argv = [php.path.with_name("php-cgi"), "-b", address]
    if not argv[0].exists():
        pytest.skip("neither php-fpm nor php-cgi is installed")
    env = {"PHP_FCGI_CHILDREN": "1", "PHP_FCGI_MAX_REQUESTS": str(lifetime)}
    with running(*argv, "-n", *options, env=env, start_new_session=True) as server:
        try:
            children = Path(f"/proc/{server.pid}/task/{server.pid}/children")
            wait_until(lambda: address.exists() and children.read_text(), "a worker")
            server.address = address
            yield server
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def test_forked_workers_with_shared_code(php, trace, tmp_path):
    """The first worker is there before the recording. The others find their code compiled."""
    truths = {}
    with workers(php, tmp_path, 1, *php.opcache) as server, recording(trace, "-p", server.pid):
        for scene in "callback", "generators", "methods":
            truths |= json.loads(request(server.address, SCENES, scene))
    assert_spins_as(frames_of(trace, "sample"), "php", truths.values())


def test_each_request_has_its_own_names_at_the_same_addresses(php, trace, tmp_path):
    """With no cache, a worker compiles each script into the memory that the last one had."""
    with workers(php, tmp_path, 100) as server, recording(trace, "-p", server.pid):
        for n in range(6):
            script = tmp_path / f"page{n % 3}.php"
            script.write_text(f"<?php function work{n // 2}() {{ usleep(1000); }}\nwork{n // 2}();")
            request(server.address, script)
    found = [places(s, "php")[1] for s in with_function(frames_of(trace, "wait"), "nanosleep")]
    assert found == [(f"work{n // 2}", f"page{n % 3}.php", 1) for n in range(6)]


@pytest.mark.parametrize("said", ["is PHP 8.3.", "is a thread-safe build"])
def test_an_unknown_build(php, trace, tmp_path, said):
    old, new = f"PHP/{php.version[:4]}".encode(), b"PHP/8.3."
    if "thread-safe" in said:  # Such a build has no such variable.
        old, new = b"executor_globals\0", b"executor_globalz\0"
    copy = patched(php.path, tmp_path / "php", old, new)
    libraries = f"LD_LIBRARY_PATH={php.path.parents[1]}/lib"
    played = play(trace, "env", libraries, copy, "-n", SCENES, "callback")
    assert_refused(played, "php", said)
