"""As nested.c. A second thread does the same."""

import threading
import time


def fourth(n):
    return n + 1


def third(n):
    return fourth(n) + 1


def second(n):
    return third(n) + 1


def first():
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        for n in range(1000):
            second(n)


thread = threading.Thread(target=first)
thread.start()
first()
thread.join()
