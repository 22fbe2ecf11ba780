"""A WSGI application whose paths each use a file of the current folder in their own way."""

import fcntl
import os
import sqlite3


def save_receipt():
    with open("receipts", "a") as receipts:
        print("paid", file=receipts, flush=True)
        os.fsync(receipts.fileno())


def reserve_stock():
    with open("stock.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)


def checkout():
    reserve_stock()
    save_receipt()


def add_order():
    database = sqlite3.connect("orders.db", timeout=60)
    with database:
        database.execute("INSERT INTO orders VALUES (1)")
    database.close()


PATHS = {"/reserve": reserve_stock, "/checkout": checkout, "/order": add_order}


def app(environ, start_response):
    PATHS.get(environ["PATH_INFO"], int)()
    start_response("200 OK", [("Content-Length", "2")])
    return [b"ok"]
