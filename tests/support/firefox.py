"""Headless Firefox, driven over Marionette, which is built in and needs no driver."""

import base64
import contextlib
import itertools
import json
import os
import signal
import socket
import subprocess

from support.browser import READY
from support.harness import need, wait_until

PREFERENCES = {
    "marionette.port": 0,  # It chooses one, and writes it to the profile.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
}


class Firefox:
    def __init__(self, stream):
        self.stream, self.ids = stream, itertools.count(1)
        self.receive()
        self.call("NewSession")
        self.call("SetWindowRect", width=1280, height=800)

    def receive(self):
        size = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        assert size, "Firefox has gone"
        return json.loads(self.stream.read(int(size)))

    def call(self, command, **params):
        request = json.dumps([0, next(self.ids), f"WebDriver:{command}", params]).encode()
        self.stream.write(b"%d:%s" % (len(request), request))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return result

    def open(self, path, fragment=""):
        for url in "about:blank", path.as_uri() + fragment:
            self.call("Navigate", url=url)
        self.value(READY)

    def value(self, expression):
        return self.call("ExecuteScript", script=f"return ({expression})", args=[])["value"]

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("TakeScreenshot")["value"]))


@contextlib.contextmanager
def firefox(directory, dark=False):
    need("firefox-esr")
    chosen = {**PREFERENCES, "layout.css.prefers-color-scheme.content-override": int(not dark)}
    lines = [f"user_pref({json.dumps(key)}, {json.dumps(value)});" for key, value in chosen.items()]
    (directory / "user.js").write_text("\n".join(lines))
    argv = ["firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", directory]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    env = {**os.environ, "HOME": str(directory)}
    with subprocess.Popen(argv, start_new_session=True, env=env, **quiet) as process:
        try:
            port = directory / "MarionetteActivePort"
            wait_until(lambda: port.exists() and port.read_text(), "Firefox", 180)
            with socket.create_connection(("127.0.0.1", int(port.read_text()))) as connection:
                yield Firefox(connection.makefile("rwb"))
        finally:
            os.killpg(process.pid, signal.SIGKILL)
