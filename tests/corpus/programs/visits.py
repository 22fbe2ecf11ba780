"""A WSGI service that keeps small objects: all of them, the latest, or none."""

import collections

history = []
recent = collections.deque(maxlen=20)


def remember_visit(kept):
    kept.append([{"page": str(i)} for i in range(500)])


def app(environ, start_response):
    remember_visit({"/leak": history, "/cache": recent}.get(environ["PATH_INFO"], []))
    start_response("200 OK", [("Content-Length", "0")])
    return []
