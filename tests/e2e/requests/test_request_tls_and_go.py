"""Requests inside TLS, and those of goroutines."""

import http.client
import ssl

import pytest

from support.harness import ROOT, need, needs_root, record, recording, report, run
from support.harness import wait_until_asleep
from support.request_checks import MS, counts, decompressed, requests, scripted_server, slowest
from support.servers import free_port, get, listening, nginx

pytestmark = needs_root

SECRET = "hunter2xyzzy"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    need("openssl")
    certificate, key = (tmp_path_factory.mktemp("keys") / name for name in ("certificate", "key"))
    argv = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    run(*argv.split(), "-out", certificate, "-keyout", key)
    return certificate, key


@pytest.fixture(scope="module")
def go_server(tmp_path_factory):
    need("go")
    program = tmp_path_factory.mktemp("go") / "request_server"
    run("go", "build", "-o", program, ROOT / "tests/workloads/request_server.go")
    return program


def test_openssl_as_server_and_as_client(trace, tmp_path, keys):
    need("ab")
    (tmp_path / "page").write_text(SECRET * 5000)
    port = free_port()
    block = (
        f"listen 127.0.0.1:{port} ssl; ssl_certificate {keys[0]}; ssl_certificate_key {keys[1]};"
    )
    load = ["ab", "-k", "-n", 200, "-c", 2, f"https://127.0.0.1:{port}/page"]
    with nginx(tmp_path, block) as server:
        with recording(tmp_path / "server.trc", "--tls", "-p", server.pid):
            record(trace, "--tls", "--", *load)
            context = ssl._create_unverified_context()
            client = http.client.HTTPSConnection("127.0.0.1", port, context=context)
            client.request("GET", f"/page?{SECRET}", headers={"Cookie": SECRET})
            client.getresponse().read()
            get(f"{server.url}/page")
            get(f"{server.url}/page")
        with recording(tmp_path / "opaque.trc", "-p", server.pid):
            run(*load)
    assert counts(tmp_path / "server.trc", "server") == {"GET /page": 203}
    assert SECRET.encode() not in decompressed(tmp_path / "server.trc")
    row = requests(trace, "client")["GET /page"]
    assert (row["count"], row["errors"], row["peer"]) == (200, 0, f"127.0.0.1:{port}")
    assert report(trace, "requests")["encrypted_connections"] == 0
    opaque = report(tmp_path / "opaque.trc", "requests")
    assert (opaque["rows"], opaque["encrypted_connections"]) == ([], 2)
    assert "record --tls" in opaque["notes"][0]


def test_node_hands_openssl_the_bytes_itself(trace, keys):
    need("node", "ab")
    script = """
        const [cert, key] = process.argv.slice(2).map(name => require("fs").readFileSync(name));
        const answer = (_, response) => response.setHeader("Content-Length", 2).end("ok");
        require("https").createServer({cert, key}, answer).listen(process.argv[1], "127.0.0.1");
    """
    port = free_port()
    with listening(port, "node", "-e", script, port, *keys) as server:
        with recording(trace, "--tls", "-e", "requests", "-p", server.pid):
            run("ab", "-k", "-n", 40, "-c", 2, f"https://127.0.0.1:{port}/page")
            wait_until_asleep(server.pid)
    row = requests(trace, "server")["GET /page"]
    assert (row["count"], row["errors"], row["peer"]) == (40, 0, "127.0.0.1")
    # A newer libuv makes its calls of epoll_ctl through io_uring.
    notes = [note for note in report(trace, "requests")["notes"] if "io_uring" not in note]
    assert row["queued_ns"] and not notes


def test_go_tls_with_http2_and_grpc(trace, tmp_path, keys, go_server):
    port = free_port()
    url = f"https://127.0.0.1:{port}"
    with listening(port, go_server, port, *keys) as server:
        with recording(tmp_path / "server.trc", "--tls", "-p", server.pid):
            record(trace, "--tls", "--", go_server, "fetch", f"{url}/users/7", 100)
            for status, count in ((0, 5), (14, 3)):
                run(go_server, "fetch", f"{url}/shop.Cart/Total?status={status}", count)
            run(go_server, "fetch", f"{url}/nap", 1)
            wait_until_asleep(server.pid)
    rows = requests(tmp_path / "server.trc", "server")
    assert {name: (row["protocol"], row["count"], row["errors"]) for name, row in rows.items()} == {
        "GET /users/{id}": ("http2", 100, 0),
        "GET /shop.Cart/Total": ("http2", 8, 3),
        "GET /nap": ("http2", 1, 0),
    }
    row = requests(trace, "client")["GET /users/{id}"]
    assert (row["count"], row["errors"], row["peer"]) == (100, 0, f"127.0.0.1:{port}")


def test_goroutines(trace, go_server):
    port = free_port()
    with listening(port, go_server, port) as server, scripted_server() as peer:
        with recording(trace, "-p", server.pid):
            for path in ("/nap", f"/relay?to={peer.url}/nap/0.2", *["/spin"] * 10, "/"):
                get(server.url + path)
    rows = requests(trace, "server")
    assert rows["GET /nap"]["blocked_ns"] > 2 * rows["GET /nap"]["running_ns"]
    assert rows["GET /spin"]["running_ns"] + rows["GET /spin"]["runnable_ns"] > 70 * MS
    served = [row for row in slowest(trace, 20) if row["role"] == "server"]
    assert len({row["goroutine"] for row in served} - {None}) == len(served)
    (relay,) = (row for row in served if row["name"] == "GET /relay")
    assert [child["name"] for child in relay["children"]] == ["GET /nap/{id}"]
    assert any("main.spin" in row["stack"] for row in served if row["name"] == "GET /spin")
    assert not any("main.spin" in row["stack"] for row in served if row["name"] != "GET /spin")
