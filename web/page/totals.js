// The tables of threads, syscalls and requests, added up for the selection.
/* global trace, selectedThreads, coveredSpan, sourceNote, liveTable, countCell, durationCell,
   clamp, element, isThinned */
/* exported threadTotals, syscallTotals, requestTotals, unansweredTotals, REQUEST_IS */
"use strict";

const REQUEST_IS = { error: 1, untimed: 2, unanswered: 4, longPoll: 8, client: 16 };
const DURATION_COLUMNS = ["Errors", "Total", "p50", "p99", "Max"];

/**
 * Rounded as lib/query/sketch.c does, to agree with the report.
 * @param {Float64Array} sorted
 * @param {number} percent
 */
function percentile(sorted, percent) {
  const rank = Math.ceil((sorted.length * percent) / 100);
  const value = sorted[rank - 1];
  const bucket = 2 ** Math.max(value.toString(2).length - 7, 0);
  const middle = value - (value % bucket) + Math.floor(bucket / 2);
  return rank < sorted.length ? clamp(middle, sorted[0], sorted[sorted.length - 1]) : value;
}

/**
 * A row for each text that the keys start with.
 * @param {Series} series
 * @param {(row: number, span: Span) => boolean} counts
 * @param {number} untimedFlag
 * @returns {Cell[][]}
 */
function durationRows(series, counts, untimedFlag) {
  const span = coveredSpan(series);
  const empty = () => {
    const each = /** @type {number[]} */ ([]);
    return { count: 0, errors: 0, total: 0, max: 0, each, hasSums: series.step > 1 };
  };
  /** @type {Map<number, ReturnType<typeof empty>>} */
  const groups = new Map();
  series.ending(selectedThreads(), span, (row) => {
    if (!counts(row, span)) {
      return;
    }
    let group = groups.get(series.word(row, 0));
    if (!group) {
      groups.set(series.word(row, 0), (group = empty()));
    }
    group.count += series.count[row];
    group.errors += (series.word(row, 1) & 1) * series.count[row];
    if (isThinned(series, row)) {
      group.hasSums = true;
    }
    if (!(series.word(row, 1) & untimedFlag)) {
      group.total += series.total[row];
      group.max = Math.max(group.max, series.max[row]);
      group.each.push(series.length[row]);
    }
  });
  return [...groups].map(([text, { count, errors, total, max, each, hasSums }]) => {
    const sorted = Float64Array.from(hasSums ? [] : each).sort();
    return [
      countCell(count),
      countCell(errors),
      durationCell(total),
      ...[50, 99].map((rank) => durationCell(sorted.length ? percentile(sorted, rank) : null)),
      durationCell(each.length ? max : null),
      [trace.texts[text]],
    ];
  });
}

function syscallTotals() {
  const rows = durationRows(trace.syscalls, () => true, 0);
  const table = liveTable("syscalls", ["Calls", ...DURATION_COLUMNS, "Syscall"], rows, 2);
  return [sourceNote("syscalls", trace.syscalls), table];
}

function requestTotals() {
  const { requests } = trace;
  /** @type {(row: number, span: Span) => boolean} */
  const answered = (row, { to }) =>
    !(requests.word(row, 1) & REQUEST_IS.unanswered) &&
    (requests.count[row] > 1 || requests.end[row] + requests.weight[row] <= to);
  const rows = durationRows(requests, answered, REQUEST_IS.untimed);
  const table = liveTable("requests", ["Count", ...DURATION_COLUMNS, "Request"], rows, 2);
  return [sourceNote("requests", requests), table];
}

/** Those that were open when the selection ended, whether or not they were answered later. */
function unansweredTotals() {
  const { requests } = trace;
  const { to } = coveredSpan(requests);
  /** @type {Map<number, {count: number, oldest: number}>} */
  const groups = new Map();
  requests.ending(selectedThreads(), { from: to, to: Infinity }, (row) => {
    const never = requests.word(row, 1) & REQUEST_IS.unanswered;
    const open = never || (requests.count[row] === 1 && requests.end[row] > to);
    if (open && requests.start(row) < to) {
      const { count, oldest } = groups.get(requests.word(row, 0)) || { count: 0, oldest: to };
      groups.set(requests.word(row, 0), {
        count: count + requests.count[row],
        oldest: Math.min(oldest, requests.start(row)),
      });
    }
  });
  /** @type {Cell[][]} */
  const rows = [...groups].map(([text, { count, oldest }]) => {
    return [countCell(count), durationCell(to - oldest), [trace.texts[text]]];
  });
  const table = liveTable("unanswered", ["Count", "Waited up to", "Request"], rows, 1);
  return rows.length ? [element("h3", "No response yet at the end"), table] : [];
}

function threadTotals() {
  const { states } = trace;
  const span = coveredSpan(states);
  /** @type {Cell[][]} */
  const rows = [];
  for (const index of selectedThreads()) {
    const times = [0, 0, 0];
    states.touching([index], span, (row, overlap) => {
      times[states.word(row, 0)] += states.timeWithin(row, overlap);
    });
    const { pid, tid, name } = trace.threads[index];
    if (times.some(Boolean)) {
      rows.push([
        [String(pid), pid, 0, { pid: String(pid), tid: "" }],
        [String(tid), tid, 0, { pid: "", tid: String(tid) }],
        ...times.map(durationCell),
        [name],
      ]);
    }
  }
  const columns = ["PID", "TID", "Running", "Runnable", "Blocked", "Thread"];
  return [sourceNote("sched", states), liveTable("threads", columns, rows, 2)];
}
