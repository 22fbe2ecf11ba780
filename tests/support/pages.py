"""Reads and works the HTML page, in either browser."""

import json
from urllib.parse import urlencode

from support.harness import tracectl

GUTTER = 280
FLAME_ROW = 17


def page_of(trace, *args):
    tracectl("report", "-i", trace, "--html", trace.with_suffix(".html"), *args)
    return trace.with_suffix(".html")


def visit(browser, **state):
    """Follows a link to this state."""
    browser.value(
        f"""new Promise((done) => {{
          addEventListener("hashchange", () => done(), {{once: true}});
          location.hash = {json.dumps(urlencode(state))} + "&visit=" + performance.now();
        }})"""
    )


def text(browser, selector):
    return browser.value(f"document.querySelector({json.dumps(selector)}).textContent")


def follow(browser, words):
    """Clicks the first link or button in sight that has these words."""
    browser.value(
        f"""[...document.querySelectorAll("a, button")]
          .find((it) => it.offsetParent && it.textContent.includes({json.dumps(words)})).click()"""
    )


def table(browser, selector):
    """Its rows, with the exact number in place of the text where a cell has one."""
    return browser.value(
        f"""[...document.querySelectorAll({json.dumps(selector + " tbody tr")})].map((row) =>
          [...row.cells].map((td) => td.dataset.value ? +td.dataset.value : td.textContent))"""
    )


def sums(browser):
    """The exact figures behind the flame graph's status."""
    return json.loads(browser.value("document.getElementById('flame-status').dataset.sums"))
