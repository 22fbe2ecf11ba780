// Numbers as people read them, rounded as `tracectl report` rounds them.
/* exported clamp, formatCount, formatDuration, formatSize, formatPercent, formatSeconds,
   formatSpan */
"use strict";

const COUNT_FORMAT = new Intl.NumberFormat("en");

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/**
 * @param {number} value
 * @param {number} step
 * @param {string[]} units
 */
function formatScaled(value, step, units) {
  let unit = 0;
  for (; unit + 1 < units.length && value >= step - 0.5; unit++) {
    value /= step;
  }
  return `${value.toFixed(unit && Number(value < 99.95) + Number(value < 9.995))} ${units[unit]}`;
}

/** @param {number} count */
function formatCount(count) {
  return COUNT_FORMAT.format(count);
}

/** @param {number} ns */
function formatDuration(ns) {
  return formatScaled(ns, 1000, ["ns", "us", "ms", "s"]);
}

/** @param {number} bytes */
function formatSize(bytes) {
  return formatScaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
}

/**
 * @param {number} part
 * @param {number} whole
 */
function formatPercent(part, whole) {
  return `${((100 * part) / (whole || 1)).toFixed(1)}%`;
}

/**
 * A time in seconds, to the nanosecond.
 * @param {number} ns
 */
function formatSeconds(ns) {
  return (ns / 1e9).toFixed(9).replace(/\.?0+$/, "");
}

/** @param {Span} span */
function formatSpan({ from, to }) {
  return `${formatSeconds(from)} s to ${formatSeconds(to)} s`;
}
