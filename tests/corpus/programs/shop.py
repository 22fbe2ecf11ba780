"""A Flask service, with a fault behind each path but the first."""

import os
import queue
import socket
import subprocess
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from flask import Flask

app = Flask(__name__)
stock = threading.Lock()
jobs = queue.Queue()
pool = queue.Queue()
pool.put("connection")
workers = ThreadPoolExecutor(1)


def housekeeping():
    while True:
        time.sleep(0.05)


for decoy in housekeeping, jobs.get:
    threading.Thread(target=decoy, daemon=True).start()


@app.route("/")
def index():
    return "fine"


def recount_stock():
    time.sleep(0.05)


@app.route("/reserve")
def reserve():
    with stock:
        recount_stock()
    return "reserved"


def back_off():
    time.sleep(0.2)


@app.route("/retry")
def retry():
    back_off()
    return "done"


def fetch_price():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(os.environ["PEER"], timeout=60) as response:
        return response.read()


def load_item(cache):
    cache.sendall(b"*3\r\n$5\r\nDEBUG\r\n$5\r\nSLEEP\r\n$5\r\n0.003\r\n")
    return cache.recv(100)


@app.route("/list")
def list_items():
    with socket.socket(socket.AF_UNIX) as cache:
        cache.connect(os.environ["PEER"])
        return b"".join(load_item(cache) for _ in range(50))


def ask_mainframe():
    with socket.create_connection(("127.0.0.1", os.environ["PEER"]), timeout=5) as mainframe:
        mainframe.sendall(b"\xf0\x9f\x01")
        return mainframe.recv(100)


@app.route("/legacy")
def legacy():
    return ask_mainframe()


def render_pdf():
    return subprocess.check_output(["sh", "-c", "sleep 0.2; echo"])


@app.route("/invoice")
def invoice():
    return render_pdf()


@app.route("/patient")
def patient():
    return subprocess.run(["sleep", "0.2"], timeout=5).stdout or "done"


@app.route("/pooled")
def pooled():
    connection = pool.get()
    recount_stock()
    pool.put(connection)
    return "done"


@app.route("/events")
def events():
    for _ in range(10):
        yield "data: tick\n\n"
        time.sleep(0.1)


@app.route("/delegated")
def delegated():
    return workers.submit(back_off).result() or "done"


@app.route("/price")
def price():
    time.sleep(0.02)
    return fetch_price()


def hibernate():
    time.sleep(1000)


@app.route("/stuck/<how>")
def stuck(how):
    while how == "poll":
        back_off()
    return {"peer": fetch_price, "sleep": hibernate, "event": threading.Event().wait}[how]()


@app.route("/news")
def news():
    yield "data: hello\n\n"
    threading.Event().wait()
