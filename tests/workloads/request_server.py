"""A single-threaded HTTP server whose paths choose how it spends its time and sends its answer."""

import os
import select
import selectors
import socket
import sys
import tempfile
import time
import urllib.request

BODY = b"x" * 600_000


def header(size):
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))


def nap(seconds):
    time.sleep(seconds)


def relay(url):
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30).read()


def await_ready(way, peer):
    """Waits for the peer's answer in that call, beside a descriptor that stays silent."""
    silent, _ = os.pipe()
    with socket.create_connection(("127.0.0.1", int(peer))) as other:
        other.sendall(b"GET /nap/0.1 HTTP/1.1\r\n\r\n")
        if way == "select":
            select.select([silent, other], [], [])
        else:
            poller = getattr(select, way)()
            poller.register(silent, select.POLLIN)
            poller.register(other, select.POLLIN)
            poller.poll()
        other.recv(1000)


def answer(client, path):
    _, verb, *words = path.split("?")[0].split("/")
    if verb in ("burn", "nap"):
        globals()[verb](float(words[0]))
    elif verb == "relay":
        relay(path.split("?")[1])
    elif verb == "await":
        await_ready(*words)

    if verb == "vectors":
        os.writev(client.fileno(), [b"", *(bytes([byte]) for byte in header(2)), b"ok"])
    elif verb == "message":
        client.sendmsg([header(4), b"ok", b"ok"])
    elif verb == "large":
        client.sendall(header(len(BODY)) + BODY)
    elif verb == "sendfile":
        with tempfile.TemporaryFile() as file:
            file.write(BODY)
            file.flush()
            client.sendall(header(len(BODY)))
            client.sendfile(file, 0)
    elif verb == "splice":
        out, into = os.pipe()
        os.write(into, b"ok")
        client.sendall(header(2))
        os.splice(out, client.fileno(), 2)
    elif verb == "chunks":
        client.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n")
        nap(0.05)
        client.sendall(b"0\r\n\r\n")
    elif verb == "missing":
        client.sendall(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
    elif verb == "drop":
        client.shutdown(socket.SHUT_RDWR)
    elif verb != "never":
        client.sendall(header(2) + b"ok")


def main():
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    selector = selectors.EpollSelector()
    selector.register(listener, selectors.EVENT_READ)
    while True:
        for key, _ in selector.select():
            if key.fileobj is listener:
                selector.register(listener.accept()[0], selectors.EVENT_READ, bytearray())
                continue
            client, pending = key.fileobj, key.data
            client.recv(10, socket.MSG_PEEK)
            if not (data := client.recv(65536)):
                selector.unregister(client)
                client.close()
            pending += data
            while (end := pending.find(b"\r\n\r\n")) >= 0:
                answer(client, pending.split()[1].decode())
                del pending[: end + 4]


main()
