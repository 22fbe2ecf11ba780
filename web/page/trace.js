// The data in the page. `trace` is there once loadTrace() has finished.
/* global byId, unpackBytes, unpackNumbers, Series, Stacks */
/* exported report, trace, loadTrace, isThinned */
"use strict";

/** In the keys of states and syscalls: whether the row is of thinned events, and has only sums. */
const THINNED_WORD = 2;

/** @type {Report} */
const report = {
  // A page of differences lacks most of these, and the other kind lacks `sides`.
  ...{ from: 0, to: 1, filters: {}, findings: [], summary: [], slowest: [], threads: "" },
  ...{ stalls: [], marks: [], heap: [], memory: [], warnings: [], sides: [] },
  ...JSON.parse(byId("data").textContent || ""),
};

async function unpackTrace() {
  const texts = new TextDecoder().decode(await unpackBytes(report.texts)).split("\n");
  const [functions, lines, nodes, words] = await Promise.all(
    [report.functions, report.lines, report.nodes, report.threads].map(unpackNumbers)
  );
  /** @type {Thread[]} */
  const threads = [];
  for (let i = 0; i < words.length; i += 5) {
    const [pid, tid, parent, name, command] = words.subarray(i, i + 5);
    threads.push({ pid, tid, parent, name: texts[name], command: texts[command] });
  }
  const [samples, waits, states, syscalls, calls, requests] = await Promise.all(
    [report.samples, report.waits, report.states, report.syscalls, report.calls, report.requests]
      .map(async ({ step, keys, rows } = { step: 1, keys: "", rows: "" }) => {
        return new Series(step, await unpackNumbers(keys), await unpackNumbers(rows),
          threads.length);
      })
  );
  const stacks = new Stacks(texts, functions, lines, nodes);
  return { texts, threads, stacks, samples, waits, states, syscalls, calls, requests };
}

/** @type {Awaited<ReturnType<typeof unpackTrace>>} */
let trace;

async function loadTrace() {
  trace = await unpackTrace();
}

/**
 * @param {Series} series
 * @param {number} row
 */
function isThinned(series, row) {
  const mayBe = series === trace.states || series === trace.syscalls;
  return mayBe && Boolean(series.word(row, THINNED_WORD));
}
