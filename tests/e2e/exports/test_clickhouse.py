"""Two hosts' traces, loaded by the shipped script into two shards of Debian's ClickHouse."""

import collections
import contextlib
import json
import os
import shutil
import socket
import subprocess

import pytest
from support.harness import ROOT, TRACECTL, report, run, running, wait_until
from support.scripted import MS, REAL_START, hostile, profile, shop

SHIPPED = ROOT / "packaging/clickhouse"
SERVER = shutil.which("clickhouse-server", path=os.environ["PATH"] + ":/usr/sbin")

CONFIG = """<yandex>
  <logger><level>warning</level><log>{home}/log</log></logger>
  <listen_host>127.0.0.1</listen_host><tcp_port>{port}</tcp_port>
  <path>{home}/</path><mark_cache_size>5368709120</mark_cache_size>
  <users_config>config.xml</users_config>
  <profiles><default><background_pool_size>1</background_pool_size></default></profiles>
  <quotas><default/></quotas>
  <users><default>
    <password/><networks><ip>127.0.0.1</ip></networks>
    <profile>default</profile><quota>default</quota>
  </default></users>
  <remote_servers><tracer>{shards}</tracer></remote_servers>
</yandex>"""
SHARD = "<shard><replica><host>127.0.0.1</host><port>{}</port></replica></shard>"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def client(port, *args, **kwargs):
    return run("clickhouse-client", "--host=127.0.0.1", f"--port={port}", *args, **kwargs)


def select(port, query):
    lines = client(port, "--format=JSONEachRow", "--query", query).stdout.split("\n")
    return [json.loads(line) for line in lines if line]


@pytest.fixture
def ports(tmp_path):
    if not SERVER or not shutil.which("clickhouse-client"):
        pytest.skip("clickhouse-server is not installed")
    ports = free_ports(2)
    with contextlib.ExitStack() as stack:
        for port in ports:
            (home := tmp_path / str(port)).mkdir()
            shards = "".join(map(SHARD.format, ports))
            (home / "config.xml").write_text(CONFIG.format(home=home, port=port, shards=shards))
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            stack.enter_context(
                running(SERVER, f"--config-file={home}/config.xml", cwd=home, **quiet)
            )
        for port in ports:
            wait_until(
                lambda: client(port, "--query", "SELECT 1", status=None).stdout, "ClickHouse"
            )
            client(port, "--multiquery", input=(SHIPPED / "schema.sql").read_text())
        yield ports


def test_the_fleets_top_functions_are_the_sum_of_its_reports(ports, tmp_path):
    (traces := tmp_path / "traces").mkdir()
    files = [hostile().write(traces / "it's; $(hostile).trc")]
    for i in range(2):
        script = profile(host="alpha", start_real_ns=str(REAL_START + i)).flush(500 * MS)
        files.append(script.samples(["main", f"only{i}"], 7).write(traces / f"{i}.trc"))
    files.append(shop(host="gamma").write(traces / "shop.trc"))
    (traces / "copy.trc").write_bytes(files[1].read_bytes())
    (traces / "growing.trc").write_bytes(files[2].read_bytes()[:-1])
    # A recorder that has been suspended for long, halfway through.
    whole = files[2].read_bytes()
    files[2].write_bytes(whole[: whole.rindex(b"CHNK\x1a\xd3\x03")])
    os.utime(files[2], (0, 0))

    def load(state, tracectl=TRACECTL, **kwargs):
        options = ["--host=127.0.0.1", f"--port={ports[0]}"]
        env = {**os.environ, "TRACECTL": str(tracectl)}
        return run(
            SHIPPED / "tracer-load", traces, tmp_path / state, *options, env=env, **kwargs
        ).stdout

    # Each of these loads sends all its rows, and then fails.
    (flaky := tmp_path / "flaky").write_text(
        f'#!/bin/sh\n"{TRACECTL}" "$@" && [ "$1" != export ]\n'
    )
    flaky.chmod(0o755)
    load("state", flaky, status=1)
    assert select(ports[0], "SELECT host FROM tracer.staged LIMIT 1")
    assert not select(ports[0], "SELECT host FROM tracer.events LIMIT 1")
    assert load("state").count("Loaded") == len(files)
    assert select(ports[0], "SELECT host FROM tracer.events WHERE stack[1] = 'only1' LIMIT 1")
    files[2].write_bytes(whole)
    assert load("state").count("Loaded") == 1
    assert load("state") == load("forgotten") == ""

    # Which shard a trace's contents select is chance, so put a last one on each by hand.
    for trace_id, port in enumerate(ports):
        files.append(profile(host="beta").write(tmp_path / f"beta{port}"))
        rows = run(
            TRACECTL, "export", "--format=rows", "--trace-id", trace_id, "-i", files[-1]
        ).stdout
        for table, text in {"staged": rows, "batches": json.dumps({"trace": trace_id})}.items():
            client(
                ports[0],
                "--insert_distributed_sync=1",
                "--query",
                f"INSERT INTO tracer.{table} FORMAT JSONEachRow",
                input=text,
            )
        assert select(port, "SELECT host FROM tracer.events_local WHERE host = 'beta' LIMIT 1")

    queries = [query for query in (SHIPPED / "queries.sql").read_text().split(";") if query.strip()]
    answers = [select(ports[1], query) for query in queries]
    assert all(answers)
    served = {row["name"]: (int(row["total_ns"]), int(row["errors"])) for row in answers[-2]}
    assert served == {"GET /cart/{id}": (12 * MS, 0), "POST /404": (MS, 1), "POST /503": (MS, 1)}
    assert "spin" in next(row["worst"] for row in answers[-1] if row["host"] == "gamma")
    for answer, key in zip(answers, ("self", "cumul")):
        wanted = collections.Counter()
        for file in files:
            wanted.update({row["function"]: row[key] for row in report(file, "flat")["rows"]})
        found = {row["function"]: int(row["samples"]) for row in answer}
        found.pop("[truncated]", None)
        assert found == +wanted
