"""Real servers under their own load generators, whose counts are the truth."""

import re
import socket

import pytest

from support.harness import need, needs_root, record, recording, redis, run, workload
from support.request_checks import counts, decompressed, requests
from support.servers import free_port, listening, mariadb, nginx, postgres

pytestmark = needs_root

SECRET = "hunter2xyzzy"


@pytest.fixture(scope="module")
def database():
    with postgres("log_min_duration_statement=20", "fsync=off") as server:
        server.sql("CREATE TABLE t (id int, word text); INSERT INTO t VALUES (1, 'a')")
        yield server


@pytest.mark.parametrize("pipeline", [1, 50])
def test_redis_as_server_and_as_client(trace, tmp_path, pipeline):
    with redis(tmp_path) as server:
        load = ["redis-benchmark", "-s", server.socket, "-n", 2000, "-c", 4, "-P", pipeline]
        with recording(tmp_path / "server.trc", "-p", server.pid):
            record(trace, "--", *load, "-t", "set,get,lpush,lrange_100")
            stats = run("redis-cli", "-s", server.socket, "info", "commandstats").stdout
    calls = {name.upper(): int(n) for name, n in re.findall(r"cmdstat_(\w+):calls=(\d+)", stats)}
    for role, file in (("server", tmp_path / "server.trc"), ("client", trace)):
        rows = requests(file, role)
        for name in ("SET", "GET", "LPUSH", "LRANGE"):
            assert rows[name]["count"] == calls[name] >= 2000
            assert (rows[name]["protocol"], rows[name]["errors"]) == ("redis", 0)
            assert rows[name]["peer"] == str(server.socket)


@pytest.mark.parametrize("mode", ["simple", "extended", "prepared"])
def test_postgres_as_server_and_as_client(trace, tmp_path, database, mode):
    script = tmp_path / "script.sql"
    script.write_text("\\set id random(1, 1000)\nSELECT * FROM t WHERE id = :id;\n")
    load = [database.programs / "pgbench", *database.address, "-n", "-M", mode, "-f", script]
    with recording(tmp_path / "server.trc", "-p", database.pid):
        record(trace, "--", *load, "-c", 3, "-t", 200, "postgres")
    name = "SELECT * FROM t WHERE id = ?"
    assert counts(tmp_path / "server.trc", "server")[name] == 600
    row = requests(trace, "client")[name]
    assert (row["count"], row["errors"], row["protocol"]) == (600, 0, "postgres")
    assert row["peer"] == f"127.0.0.1:{database.port}"


def test_postgres_agrees_with_its_log_and_keeps_its_secrets(trace, database):
    statements = [
        f"SELECT pg_sleep(0.2), '{SECRET}', $q${SECRET}$q$ /* {SECRET} */",
        f"INSERT INTO t VALUES (31337421, '{SECRET}'), (2, E'{SECRET}')",
        "SELECT word FROM t, generate_series(1, 50000)",
        f"SELECT 1 / 0 -- {SECRET}",
    ]
    with recording(trace, "-p", database.pid):
        run(*database.client, *(w for text in statements for w in ("-c", text)), status=None)
    rows = requests(trace, "server")
    assert {name: (row["count"], row["errors"]) for name, row in rows.items()} == {
        "SELECT pg_sleep(?), ?": (1, 0),
        "INSERT INTO t VALUES (?)": (1, 0),
        "SELECT word FROM t, generate_series(?)": (1, 0),
        "SELECT ? / ?": (1, 1),
    }
    logged = float(re.search(r"duration: (\S+) ms .*pg_sleep", database.log.read_text())[1]) * 1e6
    row = rows["SELECT pg_sleep(?), ?"]
    # The log's clock runs from after the read until before the last write.
    assert logged <= row["total_ns"] - row["queued_ns"] <= 1.05 * logged + row["runnable_ns"]
    data = decompressed(trace)
    assert b"generate_series" in data and SECRET.encode() not in data and b"31337421" not in data


@pytest.mark.parametrize("options", [["-k"], []], ids=["keep-alive", "one each"])
def test_nginx_with_sendfile(trace, tmp_path, options):
    need("ab")
    (tmp_path / "users/4711").mkdir(parents=True)
    (tmp_path / "users/4711/photo").write_text(SECRET * 5000)
    headers = ["-C", f"session={SECRET}", "-H", f"Authorization: Bearer {SECRET}"]
    with nginx(tmp_path, "sendfile on;") as server, recording(trace, "-p", server.pid):
        run("ab", *options, *headers, "-n", 500, "-c", 4, f"{server.url}/users/4711/photo?{SECRET}")
        run("ab", *options, "-n", 20, f"{server.url}/absent")
    rows = requests(trace, "server")
    assert {name: (row["count"], row["errors"]) for name, row in rows.items()} == {
        "GET /users/{id}/photo": (500, 0),
        "GET /absent": (20, 20),
    }
    assert SECRET.encode() not in decompressed(trace)


def test_http2_as_server_and_as_client(trace, tmp_path):
    need("h2load", "nghttpd")
    (tmp_path / "page").write_text(SECRET * 500)  # All of them stay within the budget for copies.
    port = free_port()
    with listening(port, "nghttpd", "--no-tls", "-a", "127.0.0.1", "-d", tmp_path, port) as server:
        load = ["h2load", "-n", 600, "-c", 2, "-m", 5, "-H", f"cookie: {SECRET}"]
        with recording(tmp_path / "server.trc", "-p", server.pid):
            record(trace, "--", *load, f"{server.url}/page?{SECRET}", f"{server.url}/absent")
    for role, file in (("server", tmp_path / "server.trc"), ("client", trace)):
        rows = requests(file, role)
        assert {name: (row["protocol"], row["count"]) for name, row in rows.items()} == {
            "GET /page": ("http2", 300),
            "GET /absent": ("http2", 300),
        }
        assert (rows["GET /page"]["errors"], rows["GET /absent"]["errors"]) == (0, 300)
    assert SECRET.encode() not in decompressed(tmp_path / "server.trc")


def test_mariadb_as_server_and_as_client(trace, tmp_path):
    script = "".join(f'SELECT seq, "{SECRET}" FROM seq_1_to_50 WHERE seq > {n};' for n in range(99))
    script += f"SELECT SLEEP(0.1); DO '{SECRET}'; SELECT absent;"
    with mariadb() as server, recording(tmp_path / "server.trc", "-p", server.pid):
        record(trace, "--", *server.client, "--skip-ssl", input=script, status=None)
    for role, file in (("server", tmp_path / "server.trc"), ("client", trace)):
        rows = requests(file, role)
        assert {name: (row["count"], row["errors"]) for name, row in rows.items()} == {
            "SELECT seq, ? FROM seq_1_to_50 WHERE seq > ?": (99, 0),
            "SELECT SLEEP(?)": (1, 0),
            "DO ?": (1, 0),
            "SELECT absent": (1, 1),
        }
        assert rows["SELECT SLEEP(?)"]["total_ns"] > 100e6
        assert SECRET.encode() not in decompressed(file)


def test_dns_over_udp_and_tcp(trace):
    need("dnsmasq")
    port = free_port()
    argv = ["dnsmasq", "-k", "-C/dev/null", "-R", "-h", "-z", "-a127.0.0.1", f"-p{port}", "-uroot"]
    argv += ["--pid-file=", "--address=/db.internal/10.0.0.7", "--local=/absent/"]

    def query(id_, name):
        labels = b"".join(bytes([len(label)]) + label for label in name.split(b"."))
        return bytes([0, id_, 1, 0, 0, 1, *[0] * 6]) + labels + b"\0\0\1\0\1"

    with listening(port, *argv) as server, recording(trace, "-p", server.pid):
        for id_, name in enumerate([b"db.internal"] * 10 + [b"DB.absent"]):
            with socket.socket(type=socket.SOCK_DGRAM) as client:
                client.sendto(query(id_, name), ("127.0.0.1", port))
                client.recv(512)
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(bytes([0, len(message := query(99, b"db.internal"))]) + message)
            client.recv(512)
    rows = requests(trace, "server")
    assert {name: (row["count"], row["errors"], row["peer"]) for name, row in rows.items()} == {
        "A db.internal": (11, 0, "127.0.0.1"),
        "A db.absent": (1, 1, "127.0.0.1"),
    }


def test_dns_in_batches_as_server_and_as_client(trace):
    port = int(record(trace, "--", workload("dns_batch")).stdout)
    for role, peer in (("server", "127.0.0.1"), ("client", f"127.0.0.1:{port}")):
        rows = requests(trace, role)
        assert {name: (row["count"], row["errors"], row["peer"]) for name, row in rows.items()} == {
            "A db": (20, 0, peer),
            "AAAA db": (20, 20, peer),
        }


def test_a_php_sessions_id_is_not_stored_with_its_file(trace, tmp_path):
    path = tmp_path / "sess_SEKRET0123456789abcdefghij"
    script = "import os, sys; os.write(os.open(sys.stdin.read(), os.O_CREAT | os.O_RDWR), b'x')"
    record(trace, "--", "/usr/bin/python3", "-c", script, input=str(path))
    assert path.exists() and b"SEKRET" not in decompressed(trace)
    assert b"/sess_??????" in decompressed(trace)
