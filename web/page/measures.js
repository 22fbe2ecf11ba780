// What stacks can be weighed by, and the search among their functions.
/* global report, trace, state, cpuProfile, waitProfile, fixedProfile, sourceNote, wholeTraceNote,
   classed, formatCount, formatDuration, formatSize */
/* exported availableMeasures, currentMeasure, searchFunctions */
"use strict";

/**
 * @typedef {object} Measure
 * @property {string} name
 * @property {string} title
 * @property {() => unknown} exists
 * @property {() => Profile} read
 * @property {(sum: Sum) => string} format
 * @property {() => HTMLElement} note
 */

/** @type {Measure[]} */
const MEASURES = [
  {
    name: "cpu",
    title: "CPU samples",
    exists: () => trace.samples.size,
    read: cpuProfile,
    format: ({ count }) => `${formatCount(count)} sample${count === 1 ? "" : "s"}`,
    note: () => sourceNote("flat", trace.samples),
  },
  {
    name: "waits",
    title: "Blocked time",
    exists: () => trace.waits.size,
    read: waitProfile,
    format: ({ weight }) => formatDuration(weight),
    note: () => sourceNote("waits --by stack", trace.waits),
  },
  ...[["heap", "Heap allocated"], ["live", "Heap still live"]].map(([name, title]) => ({
    name,
    title,
    exists: () => report.weights[name],
    read: () => fixedProfile(name),
    format: (/** @type {Sum} */ { weight }) => formatSize(weight),
    note: () => wholeTraceNote("heap"),
  })),
  {
    name: "change",
    title: "Share of CPU samples",
    exists: () => report.weights.change,
    read: () => fixedProfile("change"),
    format: () => "",
    note: () => classed("p", "note", "A box is as wide as the mean of its two shares."),
  },
];

function availableMeasures() {
  return MEASURES.filter((measure) => measure.exists());
}

function currentMeasure() {
  const measures = availableMeasures();
  return measures.find(({ name }) => name === state.measure) || measures[0];
}

/**
 * By function: whether the search finds it.
 * @returns {boolean[] | null} Null if the regular expression is not one.
 */
function searchFunctions() {
  const { search, match } = state;
  let matches = (/** @type {string} */ name) => name.toLowerCase().includes(search.toLowerCase());
  if (match === "exact") {
    matches = (name) => name === search;
  } else if (match === "regex") {
    try {
      const pattern = new RegExp(search);
      matches = (name) => pattern.test(name);
    } catch (error) {
      return null;
    }
  }
  return trace.stacks.functions.map(({ name }, fn) => Boolean(search && fn) && matches(name));
}
