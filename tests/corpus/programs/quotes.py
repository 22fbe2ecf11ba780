"""An asyncio service. /legacy awaits a pool of one thread, and /next the tick of another thread."""

import asyncio
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

pool = ThreadPoolExecutor(1)
ticked = asyncio.Event()


def ask_mainframe():
    time.sleep(0.03)


def tick(loop):
    while True:
        time.sleep(0.1)
        loop.call_soon_threadsafe(lambda: (ticked.set(), ticked.clear()))


async def serve(reader, writer):
    head = await reader.read(4096)
    if b"/legacy" in head:
        await asyncio.get_running_loop().run_in_executor(pool, ask_mainframe)
    elif b"/next" in head:
        await ticked.wait()
    writer.write(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")
    writer.close()


async def main():
    threading.Thread(target=tick, args=[asyncio.get_running_loop()], daemon=True).start()
    server = await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[1]))
    await server.serve_forever()


asyncio.run(main())
