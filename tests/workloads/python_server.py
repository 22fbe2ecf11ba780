"""A program that is traced while it runs. It prints a line of JSON when it is ready.

Usage: python_server.py asleep|churn|tasks|collect|collect_beside_a_thread|gil crunch|gil doze
"""

import asyncio
import ctypes
import gc
import json
import os
import sys
import threading
import time
import traceback

HOLDING = ctypes.PyDLL(None)  # The C library, called with the GIL held.


def places(frames):
    return [
        (getattr(code, "co_qualname", code.co_name), os.path.basename(code.co_filename), line)
        for frame, line in frames
        for code in [frame.f_code]
    ]


def say(value):
    print(json.dumps(value), flush=True)


def here(truths, value):
    truths[threading.get_native_id()] = places(traceback.walk_stack(sys._getframe(1)))
    return value


def stuck(truths, lock):
    here(truths, lock).acquire()


def descend(truths, depth):
    if depth:
        return sorted([depth - 1], key=lambda less: descend(truths, less))
    time.sleep(here(truths, 1000))


def asleep():
    truths, lock = {}, threading.Lock()
    lock.acquire()
    threading.Thread(target=stuck, args=(truths, lock), daemon=True).start()
    threading.Thread(target=descend, args=(truths, 5), daemon=True).start()
    while len(truths) < 2:
        time.sleep(0.01)
    os.read(say(here(truths, truths)) or 0, 1)


def churn():
    truths = {}
    threading.Thread(target=descend, args=(truths, 2), daemon=True).start()
    while not truths:
        time.sleep(0.01)
    say(truths)
    while input():
        truths = {}
        for turn in range(10000):
            (os.getppid if turn else here(truths, os.getppid))()
        say(truths)


async def query(event):
    await event.wait()


async def handle(event):
    await query(event)


async def tick():
    await asyncio.sleep(1000)


class Pause:
    def __await__(self):
        yield from asyncio.Future()


async def custom():
    await Pause()


def awaits(coroutine):
    """Innermost first."""
    frame = getattr(coroutine, "cr_frame", None) or getattr(coroutine, "gi_frame", None)
    if not frame:
        return []
    inner = coroutine.cr_await if hasattr(coroutine, "cr_await") else coroutine.gi_yieldfrom
    return awaits(inner) + [(frame, frame.f_lineno)]


async def start_tasks():
    event, loop = asyncio.Event(), asyncio.get_running_loop()
    kept = [loop.create_task(handle(event)) for _ in range(50)]
    kept += [loop.create_task(tick()) for _ in range(3)]
    kept += [asyncio.tasks._PyTask(custom()), loop.create_task(asyncio.sleep(0))]
    kept += [asyncio.current_task()]
    loop.call_later(0.02, lambda: say([places(awaits(t.get_coro())) for t in kept if not t.done()]))
    await event.wait()


def tasks():
    asyncio.run(start_tasks())


def crunch(done):
    while not done:
        sum(range(20000))


def doze(done):
    while not done:
        HOLDING.usleep(5000)


def time_blocked(accounts):
    """The kernel's accounts and the clock are read together, and without giving the GIL up."""
    text = ctypes.create_string_buffer(100)
    while True:
        now = time.monotonic_ns()
        HOLDING.pread(accounts, text, ctypes.c_size_t(99), ctypes.c_long(0))
        if time.monotonic_ns() - now < 200_000:
            return now - sum(map(int, text.value.split()[:2]))


def respond():
    """Each system call gives the GIL up, and it then takes 5 ms to get it back."""
    accounts = HOLDING.open(b"/proc/thread-self/schedstat", os.O_RDONLY)
    start = time_blocked(accounts)
    while (blocked := time_blocked(accounts) - start) < 300e6:
        os.fstat(accounts)
    return blocked


def idle():
    time.sleep(1000)


def gil(holder):
    done = []
    threading.Thread(target=idle, daemon=True).start()
    hog = threading.Thread(target=globals()[holder], args=(done,))
    say("ready")
    input()
    hog.start()
    # If it lacked a CPU, respond() would keep the GIL and be the holder itself.
    os.setpriority(os.PRIO_PROCESS, hog.native_id, -15)
    say({"holder": hog.native_id, "waiter": os.getpid(), "blocked_ns": respond()})
    done.append(True)
    input()


def tidy():
    start, cpu = time.monotonic_ns(), time.thread_time_ns()
    gc.collect()
    return start, time.monotonic_ns(), time.thread_time_ns() - cpu


def collect():
    gc.disable()
    kept = [[[] for _ in range(1000)] for _ in range(1200)]
    say(len(kept))
    input()
    pauses = []
    for _ in range(5):
        pauses.append(tidy())
        sum(range(500000))
    say(pauses)
    input()


class Lingering:
    def __del__(self):
        time.sleep(0.3)


def bystander(done):
    while not done.is_set():
        sum(range(20000))


def collect_beside_a_thread():
    """Long collections that start as the GIL is taken; then one that sleeps in a finalizer."""
    gc.disable()
    kept = [[[] for _ in range(1000)] for _ in range(1200)]
    say(len(kept))
    input()
    done, pauses = threading.Event(), []
    other = threading.Thread(target=bystander, args=(done,))
    other.start()
    for _ in range(3):
        time.sleep(0.01)
        pauses.append(tidy())
    garbage = Lingering()
    garbage.cycle = garbage
    del garbage
    gc.collect(0)
    done.set()
    say(pauses)
    input()


globals()[sys.argv[1]](*sys.argv[2:])
