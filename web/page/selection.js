// The range and threads that are selected, and the command that gives the same figures.
/* global report, trace, state, element, classed, clamp, formatDuration, formatSeconds,
   formatSpan, isThinned */
/* exported parseSpan, spanText, viewAround, selectedThreads, threadChoice, coveredSpan,
   sourceNote, wholeTraceNote, commandFor */
"use strict";

/**
 * @param {string} text
 * @returns {Span} The whole trace, unless the text is a span of it.
 */
function parseSpan(text) {
  const times = text.split(",").map((time) => Math.round(Number(time)));
  const [from, to] = times.map((time) => clamp(time, report.from, report.to));
  return from < to ? { from, to } : { from: report.from, to: report.to };
}

/** @param {Span} span */
function spanText({ from, to }) {
  const times = [from, to].map((time) => clamp(Math.round(time), report.from, report.to));
  return times[0] === report.from && times[1] === report.to ? "" : times.join();
}

/**
 * The view that shows a span with a margin.
 * @param {Span} span
 */
function viewAround({ from, to }) {
  return spanText({ from: from - (to - from) / 10, to: to + (to - from) / 10 });
}

/** @param {string} text */
function parseIds(text) {
  return text.split(",").filter((id) => /^\d+$/.test(id)).map(Number);
}

/** Indexes into trace.threads. */
function selectedThreads() {
  const [pids, tids] = [state.pid, state.tid].map((text) => new Set(parseIds(text)));
  return [...trace.threads.keys()].filter((index) => {
    const { pid, tid } = trace.threads[index];
    return (!pids.size || pids.has(pid)) && (!tids.size || tids.has(tid));
  });
}

/**
 * The state that selects these threads: by process, if they make up whole processes.
 * @param {number[]} indexes
 */
function threadChoice(indexes) {
  const pids = new Set(indexes.map((index) => trace.threads[index].pid));
  return trace.threads.filter(({ pid }) => pids.has(pid)).length === indexes.length
    ? { pid: [...pids].join(), tid: "" }
    : { pid: "", tid: indexes.map((index) => trace.threads[index].tid).join() };
}

/**
 * The selected range, widened to the whole steps for which a series has exact sums.
 * @param {Series} series
 */
function coveredSpan({ step }) {
  const { from, to } = parseSpan(state.range);
  return parseSpan(`${from - (from % step)},${to - (to % step) + step - 1}`);
}

/**
 * @param {string} view
 * @param {Span} span
 */
function commandFor(view, span) {
  const filters = { ...report.filters };
  for (const key of /** @type {const} */ (["pid", "tid"])) {
    const ids = parseIds(state[key]);
    filters[key] = ids.length ? ` --${key} ${ids}` : filters[key];
  }
  for (const key of /** @type {const} */ (["from", "to"])) {
    if (span[key] !== report[key]) {
      filters[key] = ` --${key} ${formatSeconds(span[key])}s`;
    }
  }
  return element("code", `tracectl report ${view}${Object.values(filters).join("")}`);
}

/**
 * Says which command gives the figures that come from a series, and what the page lacks.
 * @param {string} view
 * @param {Series} series
 */
function sourceNote(view, series) {
  const span = coveredSpan(series);
  const note = classed("p", "note source", commandFor(view, span));
  const isRough = Boolean(state.range) && series.key.some((_, row) => isThinned(series, row));
  if (series.step > 1) {
    note.append(
      " There are too many events to keep each, so they are summed in steps of " +
        `${formatDuration(series.step)}. These figures are ${isRough ? "" : "exact "}` +
        `for ${formatSpan(span)}.`
    );
  }
  if (isRough) {
    note.append(" Events that were thinned are placed to within 0.2 s.");
  }
  return note;
}

/**
 * For figures that cannot follow the selection.
 * @param {string} view
 */
function wholeTraceNote(view) {
  const command = commandFor(view, parseSpan(state.range));
  return state.range || state.pid || state.tid
    ? classed("p", "warning", "This is the whole trace. For the selection, run ", command)
    : classed("p", "note source", command);
}
