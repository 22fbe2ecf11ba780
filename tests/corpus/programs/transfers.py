"""Two threads that take the same locks in opposite orders."""

import threading

checking, savings, both = threading.Lock(), threading.Lock(), threading.Barrier(3)


def transfer(source, target):
    with source:
        both.wait()
        with target:
            pass


for accounts in (checking, savings), (savings, checking):
    threading.Thread(target=transfer, args=accounts).start()
both.wait()
print(flush=True)
