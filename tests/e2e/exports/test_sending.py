"""`record --otlp`, against endpoints that the tests start on loopback."""

import collections
import contextlib
import json
import os
import re
import signal
import socket
import ssl
from pathlib import Path

import pytest
from support import otlp
from support.harness import daemon, dump, need, needs_root, recording, report, run, running
from support.harness import tracectl, wait_until
from support.service import ALICE, connect, is_alive, listed, machine_with, proc_text, receive
from support.service import status_field

pytestmark = needs_root

QUICK = ["-e", "cpu", "--otlp-period", "100ms"]
SPIN = ["sh", "-c", "while :; do :; done"]


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def sender_to(server):
    """It has the command line of the tracectl that it was forked from."""
    (pid,) = [
        int(path.name)
        for path in Path("/proc").glob("[0-9]*")
        if proc_text(path.name, "comm") == "tracer-sender\n"
        and f"\0{server.url}\0" in proc_text(path.name, "cmdline")
    ]
    return pid


@contextlib.contextmanager
def detached(directory, server, *args, command=SPIN, period="100ms"):
    """Gives the daemon, on which "web" sends to the server. Its .totals() are the sender's."""
    with daemon(directory) as tracerd, running(*command) as target:
        options = ["-p", target.pid, "--detach", "web", "--otlp", server.url, *args]
        options += ["-e", "cpu", "--otlp-period", period]
        tracectl("record", *options, env=tracerd.env)
        tracerd.totals = lambda: listed(tracerd)["web"]["otlp"]
        tracerd.sender = sender_to(server)
        yield tracerd


def stop(tracerd, *args):
    said = tracectl("stop", "web", *args, env=tracerd.env).stderr
    wait_until(lambda: not is_alive(tracerd.sender), "the sender's end")
    return said


def accepted(server):
    return [
        each for post in server.posts if post.status == 200 for each in otlp.profiles(post.body)
    ]


def sampled(trace):
    weights = collections.Counter()
    for sample in dump(trace, "--kind", "sample"):
        weights[";".join(reversed(sample["stack"])) or "[unknown]"] += sample["period"]
    return weights


def test_the_periods_add_up_to_the_recording_over_an_outage(tmp_path, trace, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20s3cret")
    with otlp.endpoint((503, b""), listening=False) as server:
        with detached(tmp_path, server, "-o", trace) as tracerd:
            wait_until(lambda: tracerd.totals()["waiting"] >= 2, "a queue")
            wait_until(lambda: tracerd.totals()["problem"], "a failure")
            assert "connect" in tracectl("list", env=tracerd.env).stdout
            assert int(status_field(tracerd.sender, "Uid")) == 0x70000000 + tracerd.sender
            assert int(status_field(tracerd.sender, "CapPrm"), 16) == 0
            server.listen()
            wait_until(lambda: tracerd.totals()["sent"] >= 3, "the queue to drain")
            assert "DROPPED" not in stop(tracerd)
    profiles = accepted(server)
    assert otlp.total(profiles) == sampled(trace)
    for earlier, later in zip(profiles, profiles[1:]):
        assert earlier.message.time_unix_nano < later.message.time_unix_nano
    assert {
        (post.path, post.headers["Authorization"], post.headers["Content-Type"])
        for post in server.posts
    } == {("/v1development/profiles", "Bearer s3cret", "application/x-protobuf")}
    assert "s3cret" not in json.dumps(report(trace, "info"))


def test_a_stuck_endpoint_costs_counted_profiles_and_not_the_recording(tmp_path, trace):
    with otlp.endpoint() as server:
        server.answering.clear()
        with detached(tmp_path, server, "--otlp-queue", 2, "-o", trace) as tracerd:
            wait_until(lambda: tracerd.totals()["dropped"] >= 2, "a loss")
            assert tracerd.totals()["waiting"] <= 3 and tracerd.totals()["sent"] == 0
            assert "DROPPED" in tracectl("list", env=tracerd.env).stdout
            server.answering.set()
            assert "DROPPED" in stop(tracerd)
    info = report(trace, "info")
    assert info["complete"] and not info["lost"]
    assert re.search("but for the last: .* DROPPED", info["warnings"][-1])
    assert otlp.total(accepted(server)) < sampled(trace)


def test_a_short_recording_says_that_no_profile_has_arrived(tmp_path, trace):
    with otlp.endpoint(listening=False) as server:
        with detached(tmp_path, server, "-o", trace, period="60s") as tracerd:
            stop(tracerd)
    assert "had accepted no profile" in "".join(report(trace, "info")["warnings"])


def test_a_stuck_sender_leaves_a_counted_gap_and_a_dead_one_is_shown(tmp_path):
    with otlp.endpoint() as server:
        copy = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=4K"]
        with detached(tmp_path, server, "--ring", "64K", "--data", command=copy) as tracerd:

            def await_growth(key, amount):
                wanted = listed(tracerd)["web"][key] + amount
                wait_until(lambda: listed(tracerd)["web"][key] > wanted, key)

            os.kill(tracerd.sender, signal.SIGSTOP)
            try:
                # The writer fills the file that it had, and then the ring wraps.
                await_growth("elapsed_ns", 600 * 10**6)
                await_growth("bytes", 1 << 20)
            finally:
                os.kill(tracerd.sender, signal.SIGCONT)
            wait_until(lambda: tracerd.totals()["missed_ns"], "the gap")
            os.kill(tracerd.sender, signal.SIGKILL)
            wait_until(lambda: tracerd.totals()["problem"] == "the sender has ended", "the news")
            assert listed(tracerd)["web"]["state"] == "recording"


def test_refusals_are_counted_and_not_retried_or_followed(trace):
    rejection = otlp.message(otlp.PROFILES + "Response")
    rejection.partial_success.rejected_profiles = 1
    rejection.partial_success.error_message = "too\x1b[31m old"
    replies = (200, rejection.SerializeToString()), (400, b""), (307, b"")
    with otlp.endpoint(*replies) as server, running(*SPIN) as target:
        with recording(trace, "-p", target.pid, "--otlp", f"{server.url}/mine", *QUICK) as client:
            wait_until(lambda: len(server.posts) > 3, "four posts")
    assert len({post.body for post in server.posts}) == len(server.posts)
    assert {post.path for post in server.posts} == {"/mine"}
    assert f"Profiles: {len(server.posts) - 3} sent, 3 DROPPED." in client.messages
    assert "rejected it: too" in client.messages and "\x1b" not in client.messages


def test_tls_is_verified():
    need("openssl")
    with machine_with() as machine:
        key, certificate = machine.home / "key.pem", machine.home / "certificate.pem"
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        run("openssl", *request.split(), *names, "-keyout", key, "-out", certificate)
        certificate.chmod(0o644)
        (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
        busy = ["--", "sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done"]
        with otlp.endpoint(tls=tls) as server:
            options = ["record", "-e", "cpu", "--otlp", server.url, "--otlp-period", "1h", *busy]
            assert "0 sent, 1 DROPPED (SSL" in machine.ctl(ALICE, *options).stderr
            machine.server.env["OTEL_EXPORTER_OTLP_CERTIFICATE"] = str(certificate)
            assert "Profiles: 1 sent." in machine.ctl(ALICE, *options).stderr
        assert otlp.total(accepted(server)) == sampled(machine.trace)


def test_a_member_sends_as_themselves_and_from_their_own_network():
    need("unshare", "setpriv")
    with machine_with() as machine, otlp.endpoint() as server:
        with running(*SPIN, **machine.user(ALICE)) as target:
            options = ["record", "-p", target.pid, "--otlp", server.url, *QUICK, "--detach", "web"]
            user = machine.user(ALICE)
            become = [f"--reuid={ALICE}", f"--regid={ALICE}", f"--groups={user['extra_groups'][0]}"]
            program = machine.home / "tracectl"
            run("unshare", "-n", "setpriv", *become, program, *options, env=user["env"])
            assert int(status_field(sender_to(server), "Uid")) == ALICE
            wait_until(lambda: listed(machine.server)["web"]["otlp"]["problem"], "a failure")
            machine.ctl(ALICE, "stop", "web")
        assert not server.posts


def test_the_daemon_sends_nothing_for_a_client_without_a_sender(tmp_path):
    with daemon(tmp_path) as tracerd, otlp.endpoint() as server, running(*SPIN) as target:
        options = {"events": ["cpu"], "otlp": server.url, "ring": 1 << 20, "detach": "web"}
        request = {"version": 1, "type": "record", "options": options, "fds": ["process"]}
        with connect(tracerd) as connection, open(os.pidfd_open(target.pid)) as pidfd:
            socket.send_fds(connection, [json.dumps(request).encode()], [pidfd.fileno()])
            assert "sends nothing" in receive(connection)["message"]


@pytest.mark.parametrize(
    "url, headers, complaint",
    [
        ("127.0.0.1:{port}", "", "takes a URL"),
        ("ftp://127.0.0.1:{port}", "", "takes a URL"),
        ("http://me:pw@127.0.0.1:{port}", "", "OTEL_EXPORTER_OTLP_HEADERS"),
        ("http://127.0.0.1:{port}", "a=s3cret%0D%0Ab: c", "item 1 of"),
    ],
)
def test_bad_settings_are_refused_at_once(trace, url, headers, complaint):
    env = os.environ | {"OTEL_EXPORTER_OTLP_HEADERS": headers}
    with otlp.endpoint() as server:
        options = ["-o", trace, "--otlp", url.format(port=server.server_port), "--", "true"]
        said = tracectl("record", *options, env=env, status=2).stderr
    assert complaint in said and "s3cret" not in said and not trace.exists()
