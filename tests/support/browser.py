"""Headless Chromium, driven over the DevTools pipe, which needs no driver and no port."""

import base64
import contextlib
import itertools
import json
import os
import signal
import subprocess

from support.harness import need

FLAGS = [
    "--headless",
    "--no-sandbox",
    "--no-first-run",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]
READY = """new Promise(function check(done) {
  document.querySelector("[aria-busy]") ? setTimeout(check, 10, done) : done();
})"""


class Browser:
    def __init__(self, process):
        self.process, self.ids, self.unread, self.events = process, itertools.count(1), b"", []
        self.session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network"):
            self.call(f"{domain}.enable")
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=1280,
            height=800,
            deviceScaleFactor=1,
            mobile=False,
        )

    def receive(self):
        while b"\0" not in self.unread:
            chunk = self.process.stdout.read1()
            assert chunk, "Chromium has gone"
            self.unread += chunk
        text, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(text))
        return self.events[-1]

    def call(self, method, **params):
        request = {"id": next(self.ids), "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != request["id"]:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path, scheme="light", fragment=""):
        self.call(
            "Emulation.setEmulatedMedia",
            features=[{"name": "prefers-color-scheme", "value": scheme}],
        )
        for url in "about:blank", path.as_uri() + fragment:
            self.events.clear()
            self.call("Page.navigate", url=url)
            while not self.seen("Page.loadEventFired"):
                self.receive()
        self.value(READY)

    def value(self, expression):
        reply = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply and not self.seen(
            "Runtime.exceptionThrown"
        ), self.events
        return reply["result"].get("value")

    def text(self, selector):
        return self.value(f"document.querySelector({json.dumps(selector)}).textContent")

    def box(self, selector):
        return self.value(
            f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()"
        )

    def drag(self, selector, start, end):
        """Between two points of an element, in pixels from its corner."""
        self.value(
            f"document.querySelector({json.dumps(selector)}).scrollIntoView({{block: 'nearest'}})"
        )
        box = self.box(selector)
        for kind, (x, y) in {
            "mousePressed": start,
            "mouseMoved": end,
            "mouseReleased": end,
        }.items():
            self.call(
                "Input.dispatchMouseEvent",
                type=kind,
                x=box["x"] + x,
                y=box["y"] + y,
                button="left",
                clickCount=1,
            )

    def click(self, selector, point=(4, 4)):
        self.drag(selector, point, point)

    def hover(self, selector, point):
        """Gives the tooltip there."""
        self.value(
            f"document.querySelector({json.dumps(selector)}).scrollIntoView({{block: 'nearest'}})"
        )
        box = self.box(selector)
        x, y = box["x"] + point[0], box["y"] + point[1]
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        return self.text("#tooltip")

    def press(self, selector, *keys):
        self.value(f"document.querySelector({json.dumps(selector)}).focus()")
        for key in keys:
            text = {"Enter": "\r"}.get(key, key if len(key) == 1 else "")
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=text)
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)

    def screenshot(self, path):
        height = self.box("body")["bottom"]
        clip = {"x": 0, "y": 0, "width": 1280, "height": height, "scale": 1}
        reply = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(reply["data"]))


@contextlib.contextmanager
def chromium(directory):
    need("chromium")
    # The pipe's two ends must be descriptors 3 and 4.
    argv = [
        "sh",
        "-c",
        'exec chromium "$@" 3<&0 4>&1 >/dev/null',
        "sh",
        *FLAGS,
        f"--user-data-dir={directory}",
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(argv, start_new_session=True, **pipes) as process:
        try:
            yield Browser(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
