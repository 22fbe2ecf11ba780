"""Does one thing in each of many stacks, and prints what `traceback` says of them, as JSON.

Usage: python_scenes.py [SCENE...]
"""

import asyncio
import contextlib
import ctypes
import gc
import json
import mmap
import os
import sys
import threading
import time
import traceback

TURN = 0.03  # Seconds of CPU time, or of sleep, in one scene.
libc = ctypes.CDLL(None)
truths = {}


def here(scene, value=TURN):
    """Notes the caller's stack. Being an argument, it is on the same line as the scene's work."""
    truths[scene] = [
        (getattr(code, "co_qualname", code.co_name), os.path.basename(code.co_filename), line)
        for frame, line in traceback.walk_stack(sys._getframe(1))
        for code in [frame.f_code]
    ]
    return value


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass


class Cart:
    def total(self):
        def nested():
            spin(here("method"))

        [nested() for _ in "x"]


def method():
    Cart().total()


def recursion(depth=600):
    if depth % 2:
        return recursion(depth - 1)
    if depth:
        return recursion(depth - 1)
    spin(here("recursion"))


def produce():
    yield 1
    yield spin(here("generator"))


def delegate():
    yield from produce()


def generator():
    for _ in delegate():
        pass


async def fetch():
    await asyncio.sleep(0)
    spin(here("coroutine"))


async def serve():
    await fetch()


def coroutine():
    asyncio.run(serve())


def compare(left, right):
    spin(here("callback"))
    return 0


def callback():
    comparison = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    libc.qsort((ctypes.c_int * 2)(), 2, 4, comparison)


class Made:
    def __init__(self, slow):
        if slow:
            spin(here("constructor"))


def constructor():
    """From 3.13, a call that has been made often runs through a frame that tracebacks hide."""
    for turn in range(100):
        Made(turn == 99)


def handler():
    try:
        raise ValueError
    except ValueError:
        spin(here("handler"))


def far_lines():
    source = "def größe_表():" + "\n" * 700 + " x = 0\n" * 300 + " spin(here('far_lines'))"
    exec(compile(source, "/nowhere/😀.py", "exec"), globals())
    globals()["größe_表"]()


def in_thread():
    spin(here("thread"))


def thread():
    worker = threading.Thread(target=in_thread)
    worker.start()
    worker.join()


def fork():
    child = os.fork()
    spin(here("fork", 0 if child else TURN))
    if not child:
        os._exit(0)
    os.waitpid(child, 0)


def wait():
    time.sleep(here("wait"))


def release(lock):
    time.sleep(TURN)
    os.write(here("waker", lock), b"x")


def waker():
    reader, writer = os.pipe()
    if not os.fork():
        os.read(reader, 1)
        os._exit(0)
    release(writer)
    os.wait()


def fault():
    pages = mmap.mmap(-1, 64 * mmap.PAGESIZE)
    pages.write(here("fault", b"x" * len(pages)))


def probe():
    here("probe", os.getppid)()


def heap():
    truths["kept"] = len(bytearray(here("heap", 50_000_000)))


def reuse():
    """Each function is freed before the next is made, which then tends to get its address."""
    addresses, spans = set(), {}
    gc.freeze()
    for number in range(100, 140):
        scope, name = {"spin": spin}, f"made_{number}"
        exec(compile(f"def {name}(): spin(0.003)", "made.py", "exec"), scope)
        addresses.add(id(scope[name].__code__))
        start = time.monotonic_ns()
        scope.pop(name)()
        spans[name] = start, time.monotonic_ns()
        gc.collect()
    truths["reuse"] = {"addresses": len(addresses), "spans": spans}


def shares():
    for _ in range(5):
        spin(here("three quarters", 0.03))
        spin(here("one quarter", 0.01))


def subinterpreter():
    source = "import time\ndef guest(end):\n while time.thread_time() < end: sum(range(9999))\n"
    source += f"guest(time.thread_time() + {TURN})"
    for name in "_xxsubinterpreters", "_interpreters":
        with contextlib.suppress(ImportError):
            interpreters = __import__(name)
    interpreter = interpreters.create()
    interpreters.run_string(interpreter, here("subinterpreter", source))
    interpreters.destroy(interpreter)


def churn_leaf(number):
    if number % 5 == 0:
        raise KeyError
    return number


def churn_numbers():
    for number in range(20):
        try:
            yield churn_leaf(number)
        except KeyError:
            pass


class Churned:
    def __init__(self):
        self.total = max(churn_numbers(), key=churn_key)


def churn_key(number):
    return -number


def churn_work(end):
    while time.thread_time() < end:
        for _ in range(100):
            Churned()


def churn():
    """Nothing but calls, returns and yields, in short-lived threads."""
    for _ in range(5):
        workers = [threading.Thread(target=churn_work, args=(0.01,)) for _ in range(3)]
        [worker.start() for worker in workers]
        [worker.join() for worker in workers]


def bottomless(depth=5000):
    sys.setrecursionlimit(6000)
    return bottomless(depth - 1) if depth else spin(TURN)


def pause():
    print(flush=True)
    input()


# Without the GIL, 3.13 frees no code once it has had a second thread.
SCENES = "reuse method recursion generator coroutine callback constructor handler far_lines fork"
SCENES += " waker thread wait shares"

for scene in sys.argv[1:] or SCENES.split():
    globals()[scene]()
print(json.dumps(truths))
