"""A Flask service, with a fault behind each path but the first."""

import os
import queue
import threading
import time
import urllib.request

from flask import Flask

app = Flask(__name__)
stock = threading.Lock()
jobs = queue.Queue()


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
    with opener.open(os.environ["PEER"], timeout=5) as response:
        return response.read()


@app.route("/price")
def price():
    time.sleep(0.02)
    return fetch_price()
