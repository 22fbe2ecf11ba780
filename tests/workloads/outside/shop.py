"""A WSGI application whose paths each use a file of the current folder in their own way."""

import fcntl
import mmap
import os
import random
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


def look_up():
    with open("index.bin", "rb") as index:
        os.posix_fadvise(index.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        with mmap.mmap(index.fileno(), 0, prot=mmap.PROT_READ) as pages:
            pages.madvise(mmap.MADV_RANDOM)
            for _ in range(500):
                pages[random.randrange(len(pages))]


PATHS = {"/reserve": reserve_stock, "/checkout": checkout, "/order": add_order, "/find": look_up}


def app(environ, start_response):
    PATHS.get(environ["PATH_INFO"], int)()
    start_response("200 OK", [("Content-Length", "2")])
    return [b"ok"]
