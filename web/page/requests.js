// Requests: their latency over time, the slowest, and what became of one.
/* global report, trace, state, go, link, byId, element, classed, pointOf, onHover, canvasStart,
   themeColour, drawTimeAxis, GUTTER, AXIS_HEIGHT, parseSpan, spanText, viewAround, coveredSpan,
   selectedThreads, commandFor, requestTotals, REQUEST_IS, liveTable, durationCell,
   formatDuration, formatSeconds, formatCount, unansweredTotals */
/* exported RequestPanel, requestChoice */
"use strict";

const LATENCY_HEIGHT = 150;
const DOT = 3;
const SLOWEST_SHOWN = 20;

/**
 * The state that shows one request, with its time and its thread selected.
 * @param {number} row
 * @returns {Partial<State>}
 */
function requestChoice(row) {
  const { requests, threads } = trace;
  const span = { from: requests.start(row), to: requests.end[row] };
  const tid = String(threads[requests.thread[row]].tid);
  const [range, view] = [spanText(span), viewAround(span)];
  return { tab: "requests", request: String(row), pid: "", tid, range, view };
}

/** @param {number} row */
function requestLabel(row) {
  const flags = trace.requests.word(row, 1);
  const failure = flags & REQUEST_IS.error ? " (failed)" : "";
  const end = flags & REQUEST_IS.unanswered ? " (unanswered)" : failure;
  return trace.texts[trace.requests.word(row, 0)] + end;
}

/** @param {number} ns */
function timeCell(ns) {
  return /** @type {Cell} */ ([`${(ns / 1e9).toFixed(6)} s`, ns]);
}

/** @param {SlowRequest} slow */
function slowRequestParts(slow) {
  const split = ["running", "runnable", "blocked", "queued"].flatMap((part) => {
    const ns = slow[/** @type {"queued_ns"} */ (`${part}_ns`)];
    return ns ? classed("span", `key ${part}`, `${formatDuration(ns)} ${part}`) : [];
  });
  const parts = [classed("div", "bar", ...split)];
  if (slow.stack) {
    const stack = classed("pre", "stack", trace.stacks.describe(slow.stack));
    const brief = element("summary", `Mostly in ${trace.stacks.brief(slow.stack)}`);
    parts.push(element("details", brief, stack));
  }
  if (slow.child_count) {
    /** @type {Cell[][]} */
    const rows = slow.children.map(([text, from, duration]) => {
      const view = viewAround({ from, to: from + duration });
      return [durationCell(duration), timeCell(from), [trace.texts[text], null, 0, { view }]];
    });
    const more = rows.length < slow.child_count ? `; these are the ${rows.length} longest` : "";
    parts.push(element("h3", `Requests that it made: ${formatCount(slow.child_count)}${more}`));
    parts.push(liveTable("children", ["Took", "At", "Request"], rows, 0));
  }
  return parts;
}

/** @param {number} row */
function requestDetail(row) {
  const { requests, threads } = trace;
  const { tid } = threads[requests.thread[row]];
  const slow = report.slowest.find((candidate) => {
    const { end, duration_ns: duration } = candidate;
    const sameTimes = end === requests.end[row] && duration === requests.length[row];
    return sameTimes && candidate.tid === tid;
  });
  const command = commandFor("requests --slowest 5", parseSpan(state.range));
  const lacking = `Only the ${report.slowest.length} slowest have their details here. Run `;
  const flames = { tab: "flame", direction: "", zoom: "", idle: "1" };
  return [
    classed(
      "div",
      "bar",
      element("h3", `${requestLabel(row)} took ${formatDuration(requests.length[row])}`),
      link("Its thread's CPU samples", { ...flames, measure: "cpu" }),
      link("Its thread's waits", { ...flames, measure: "waits" }),
      link("All requests", { request: "", tid: "", pid: "", range: "", view: "" })
    ),
    ...(slow ? slowRequestParts(slow) : [classed("p", "note", lacking, command)]),
  ];
}

function slowestTable() {
  const { requests, threads } = trace;
  /** @type {number[]} */
  const slowest = [];
  let least = -1;
  requests.ending(selectedThreads(), coveredSpan(requests), (row) => {
    const timed = !(requests.word(row, 1) & (REQUEST_IS.untimed | REQUEST_IS.longPoll));
    if (timed && requests.max[row] > least) {
      slowest.push(row);
      slowest.sort((a, b) => requests.max[b] - requests.max[a]).splice(SLOWEST_SHOWN);
      least = slowest.length < SLOWEST_SHOWN ? -1 : requests.max[slowest[SLOWEST_SHOWN - 1]];
    }
  });
  /** @type {Cell[][]} */
  const rows = slowest.map((row) => {
    const { tid } = threads[requests.thread[row]];
    const shared = requests.count[row] > 1;
    const label = requestLabel(row) + (shared ? ` (slowest of ${requests.count[row]})` : "");
    return [
      durationCell(requests.max[row]),
      timeCell(requests.start(row)),
      [String(tid), tid],
      [label, null, 0, requestChoice(row)],
    ];
  });
  return liveTable("slowest", ["Took", "At", "TID", "Request"], rows, 0);
}

class RequestPanel {
  constructor() {
    this.canvas = byId("latency");
    /**
     * The slowest request of each dot, by dotKey().
     * @type {Map<number, number>}
     */
    this.dots = new Map();
    onHover(this.canvas, (point) => {
      const row = this.rowAt(point);
      const { max, end } = trace.requests;
      return row === undefined
        ? ""
        : `${requestLabel(row)}\n${formatDuration(max[row])}, until ${formatSeconds(end[row])} s`;
    });
    this.canvas.addEventListener("click", (event) => {
      const row = this.rowAt(pointOf(this.canvas, event));
      go(row === undefined ? {} : requestChoice(row));
    });
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  dotKey(x, y) {
    return Math.floor(x / DOT) * LATENCY_HEIGHT + Math.floor(y / DOT);
  }

  /** @param {Point} point */
  rowAt({ x, y }) {
    const near = [0, -DOT, DOT];
    return near
      .flatMap((dx) => near.map((dy) => this.dots.get(this.dotKey(x + dx, y + dy))))
      .find((row) => row !== undefined);
  }

  show() {
    const row = /^\d+$/.test(state.request) ? +state.request : -1;
    const chosen = trace.requests.count[row] === 1 && requestChoice(row).range === state.range;
    byId("request").hidden = !chosen;
    byId("request").replaceChildren(...(chosen ? requestDetail(row) : []));
    byId("request-totals").replaceChildren(...requestTotals());
    byId("unanswered").replaceChildren(...unansweredTotals());
    byId("slowest").replaceChildren(slowestTable());
  }

  /** A dot for each request where it ended, on a logarithmic scale. */
  draw() {
    const { requests } = trace;
    const view = parseSpan(state.view);
    const context = canvasStart(this.canvas, LATENCY_HEIGHT);
    const width = this.canvas.clientWidth - GUTTER;
    const longest = requests.max.reduce((most, ns) => Math.max(most, ns), 1e5);
    const decades = Math.ceil(Math.log10(longest)) - 3;
    const yOf = (/** @type {number} */ ns) => LATENCY_HEIGHT - 6 -
      (Math.max(Math.log10(ns) - 3, 0) / decades) * (LATENCY_HEIGHT - AXIS_HEIGHT - 12);
    const xOf = (/** @type {number} */ row) =>
      GUTTER + ((requests.end[row] - view.from) / (view.to - view.from)) * (width - DOT);

    drawTimeAxis(context, view);
    context.fillText("Latency", 0, AXIS_HEIGHT + 6);
    context.textAlign = "right";
    for (let ns = 1e3; ns <= 10 ** (decades + 3); ns *= 10) {
      context.fillStyle = themeColour("faint");
      context.fillText(formatDuration(ns), GUTTER - 8, yOf(ns));
      context.fillStyle = themeColour("line");
      context.fillRect(GUTTER, yOf(ns), width, 1);
    }
    this.dots.clear();
    requests.ending(selectedThreads(), view, (row) => {
      const key = this.dotKey(xOf(row), yOf(requests.max[row]));
      const rival = this.dots.get(key);
      const timed = !(requests.word(row, 1) & REQUEST_IS.untimed);
      if (timed && (rival === undefined || requests.max[row] > requests.max[rival])) {
        this.dots.set(key, row);
      }
    });
    const [served, made, failed] = ["accent", "mark", "stall"].map(themeColour);
    this.dots.forEach((row) => {
      const flags = requests.word(row, 1);
      const ofRole = flags & REQUEST_IS.client ? made : served;
      context.fillStyle = flags & REQUEST_IS.error ? failed : ofRole;
      context.fillRect(xOf(row), yOf(requests.max[row]) - 1, DOT, DOT);
    });
  }
}
