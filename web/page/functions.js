// Tables of a profile: by function, by the lines of one function, and by stack.
/* global trace, liveTable, countCell, durationCell, formatPercent */
/* exported functionTable, lineTable, stackTable */
"use strict";

/**
 * @param {Profile} profile
 * @param {Measure} measure
 * @param {{self: Sum, cumul: Sum}} sums
 * @returns {Cell[]}
 */
function shareCells(profile, measure, { self, cumul }) {
  return [self, cumul].flatMap((sum) => [
    [formatPercent(sum.weight, profile.total[0]), sum.weight],
    measure.name === "cpu" ? countCell(sum.count) : [measure.format(sum), sum.weight],
  ]);
}

/** @param {Measure} measure */
function shareColumns({ name }) {
  const unit = name === "cpu" ? "Samples" : name === "waits" ? "Time" : "Bytes";
  return ["Self", unit, "Cumul", unit];
}

/**
 * @param {Profile} profile
 * @param {Measure} measure
 * @param {(fn: number) => boolean} isShown
 */
function functionTable(profile, measure, isShown) {
  /** @type {Cell[][]} */
  const rows = [];
  profile.sumsBy(trace.stacks.fn).forEach((sums, fn) => {
    const { name, runtime, object } = trace.stacks.functions[fn];
    const callers = { tab: "flame", direction: "callers", fn: String(fn), zoom: "" };
    if (isShown(fn) && (name !== "[truncated]" || sums.self.weight)) {
      const shares = shareCells(profile, measure, sums);
      // The kernel has a colour of its own, but is no runtime.
      const language = runtime === "kernel" ? "native" : runtime;
      rows.push([...shares, [name, null, 0, callers], [language], [object]]);
    }
  });
  const columns = [...shareColumns(measure), "Function", "Runtime", "Object"];
  return liveTable("functions", columns, rows, 0);
}

/**
 * @param {Profile} profile
 * @param {Measure} measure
 * @param {number} fn
 */
function lineTable(profile, measure, fn) {
  const { lines, line } = trace.stacks;
  /** @type {Cell[][]} */
  const rows = [...profile.sumsBy(line)]
    .filter(([index]) => lines[index].fn === fn)
    .map(([index, sums]) => [
      ...shareCells(profile, measure, sums),
      [lines[index].place || "[no line]"],
    ]);
  return liveTable("lines", [...shareColumns(measure), "Line"], rows, 2);
}

/** @param {Profile} profile Of waits. */
function stackTable(profile) {
  /** @type {Cell[][]} */
  const rows = [];
  profile.self.forEach((time, node) => {
    if (time) {
      rows.push([durationCell(time), [trace.stacks.brief(node), null, node]]);
    }
  });
  return liveTable("waits", ["Blocked", "Waits in"], rows, 0);
}
