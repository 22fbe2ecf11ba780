// One row of the timeline. From the top: states, stalls, syscalls, requests and calls.
/* global report, trace, themeColour, drawLabel, clamp, formatCount, formatDuration,
   formatSeconds, REQUEST_IS, WAIT_IS_IDLE, isThinned */
/* exported trackHeight, TrackPainter, eventAt, describeEvent, STATE_HEIGHT */
"use strict";

const STATE_HEIGHT = 10;
const BAND_HEIGHT = 12;
const BANDS_TOP = STATE_HEIGHT + 2;
const MOST_CALL_DEPTH = 12;
const STATE_NAMES = ["running", "waiting for a CPU", "blocked"];

/** @typedef {{series: Series, colour: string, has: (row: number) => boolean}} TrackBand */

/** @type {Map<number, TrackBand[]>} */
const bandsByThread = new Map();

/**
 * The bands under a thread's states. The row of a process with several threads has none.
 * @param {Track} track
 */
function bandsOf({ threads }) {
  const known = threads.length > 1 ? [] : bandsByThread.get(threads[0]);
  if (known) {
    return known;
  }
  const { syscalls, requests, calls } = trace;
  /** @type {TrackBand["has"]} */
  const isClient = (row) => Boolean(requests.word(row, 1) & REQUEST_IS.client);
  /** @type {TrackBand[]} */
  const all = [
    { series: syscalls, colour: "syscall", has: () => true },
    { series: requests, colour: "served", has: (row) => !isClient(row) },
    { series: requests, colour: "made", has: isClient },
  ];
  for (let depth = 0; depth < MOST_CALL_DEPTH; depth++) {
    /** @type {TrackBand["has"]} */
    const has = (row) => Math.min(calls.word(row, 1), MOST_CALL_DEPTH - 1) === depth;
    all.push({ series: calls, colour: "call", has });
  }
  const bands = all.filter(({ series: { first }, has }) => {
    let row = first[threads[0]];
    while (row < first[threads[0] + 1] && !has(row)) {
      row++;
    }
    return row < first[threads[0] + 1];
  });
  bandsByThread.set(threads[0], bands);
  return bands;
}

/** @param {Track} track */
function trackHeight(track) {
  return BANDS_TOP + bandsOf(track).length * BAND_HEIGHT + 2;
}

/**
 * What is drawn at a time, so far down a track. A brief event within reach wins over a long one.
 * @param {Track} track
 * @param {number} y
 * @param {Span} near
 * @returns {Span & {series?: Series, row: number, text: string} | undefined}
 */
function eventAt(track, y, near) {
  /** @type {TrackBand | undefined} */
  const band = bandsOf(track)[Math.floor((y - BANDS_TOP) / BAND_HEIGHT)];
  const { tid } = trace.threads[track.threads[0]];
  if (track.threads.length > 1) {
    return undefined;
  }
  const isNear = (/** @type {Moment} */ at) =>
    at.tid === tid && at.start <= near.to && at.start + at.duration >= near.from;
  const onStalls = y >= STATE_HEIGHT - 3 && y < BANDS_TOP;
  const moment = onStalls ? report.stalls.find(isNear) : !band && report.marks.find(isNear);
  if (moment) {
    const text = `${onStalls ? "stall" : "mark"}: ${moment.text}`;
    return { from: moment.start, to: moment.start + moment.duration, row: -1, text };
  }
  const series = band ? band.series : trace.states;
  let row = -1;
  series.touching(track.threads, near, (other) => {
    if ((!band || band.has(other)) && (row < 0 || series.length[other] < series.length[row])) {
      row = other;
    }
  });
  if (row < 0) {
    return undefined;
  }
  const name = (band ? trace.texts : STATE_NAMES)[series.word(row, 0)];
  const failed = band && series !== trace.calls && series.word(row, 1) & 1;
  const text = failed ? `${name} (failed)` : name;
  return { from: series.start(row), to: series.end[row], series, row, text };
}

/**
 * @param {Track} track
 * @param {NonNullable<ReturnType<typeof eventAt>>} event
 */
function describeEvent(track, { from, to, series, row, text }) {
  const when = `${formatDuration(to - from)} from ${formatSeconds(from)} s`;
  if (series && isThinned(series, row)) {
    const times = series === trace.syscalls ? `${formatCount(series.count[row])} times, ` : "";
    const sum = `${times}${formatDuration(series.total[row])} in all`;
    return `${text}, thinned\n${sum}, before ${formatSeconds(to)} s`;
  }
  if (series && series.count[row] > 1) {
    const total = formatDuration(series.total[row]);
    const sum = `${formatCount(series.count[row])} times, ${total} in all`;
    return `${text}\n${sum}, within ${when}`;
  }
  const lines = [text, when];
  const { waits, states } = trace;
  if (series === states && states.word(row, 0) === 2) {
    const middle = (from + to) / 2;
    waits.touching(track.threads, { from: middle, to: middle }, (wait) => {
      const [node, , flags, waker, syscall] = [0, 1, 2, 3, 4].map((word) => waits.word(wait, word));
      if (waits.count[wait] === 1) {
        lines[0] += (syscall ? ` in ${trace.texts[syscall]}` : "") +
          (flags & WAIT_IS_IDLE ? ", waiting for work" : "") + (waker ? `, woken by ${waker}` : "");
        lines.push(trace.stacks.describe(node));
      }
    });
  }
  return lines.join("\n").trim();
}

/** Draws tracks on a context whose x is 0 where the view starts. */
class TrackPainter {
  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Span} view
   * @param {number} width
   */
  constructor(context, view, width) {
    this.context = context;
    this.view = view;
    this.width = Math.max(Math.floor(width), 1);
    this.scale = width / (view.to - view.from);
    const names = ["running", "runnable", "blocked", "syscall", "served", "made", "call"];
    this.colours = Object.fromEntries(
      [...names, "stall", "mark", "ink", "failed"].map((name) => [name, themeColour(name)])
    );
  }

  /** @param {number} time */
  xOf(time) {
    return clamp((time - this.view.from) * this.scale, 0, this.width);
  }

  /**
   * @param {Track} track
   * @param {number} top
   */
  draw(track, top) {
    if (trace.states.size) {
      this.drawStates(track.threads, top);
    } else {
      this.drawSamples(track.threads, top, STATE_HEIGHT);
    }
    bandsOf(track).forEach((band, i) => {
      this.drawBand(track, band, top + BANDS_TOP + i * BAND_HEIGHT);
    });
    if (track.threads.length === 1) {
      const { tid } = trace.threads[track.threads[0]];
      const stalls = report.stalls.filter((at) => at.tid === tid);
      this.drawMoments(stalls, "stall", top + STATE_HEIGHT - 2, 3);
      this.drawMoments(report.marks.filter((at) => at.tid === tid), "mark", top, STATE_HEIGHT);
    }
  }

  /**
   * @param {ArrayLike<number>} heights By pixel.
   * @param {number} bottom
   */
  drawColumns(heights, bottom) {
    for (let x = 0, from = 0; x < this.width; x++) {
      if (heights[x + 1] !== heights[x] || x + 1 === this.width) {
        this.context.fillRect(from, bottom - heights[x], x + 1 - from, heights[x]);
        from = x + 1;
      }
    }
  }

  /**
   * @param {number[]} threads
   * @param {number} top
   * @param {number} height
   */
  drawSamples(threads, top, height) {
    const { samples } = trace;
    const weights = new Float64Array(this.width + 1);
    samples.ending(threads, this.view, (row) => {
      weights[Math.floor(this.xOf(samples.end[row]) / 4)] += samples.weight[row];
    });
    const most = Math.max(...weights, 1);
    this.context.fillStyle = this.colours.running;
    const heights = weights.map((_, x) => Math.ceil((height * weights[x >> 2]) / most));
    this.drawColumns(heights, top + height);
  }

  /**
   * Each pixel shows its share of each state, rounded up so that a brief run still shows.
   * @param {number[]} threads
   * @param {number} top
   */
  drawStates(threads, top) {
    const { states } = trace;
    const shares = STATE_NAMES.map(() => new Float64Array(this.width + 1));
    states.touching(threads, this.view, (row) => {
      const [from, to] = [this.xOf(states.start(row)), this.xOf(states.end[row])];
      const density = states.total[row] / (states.length[row] || 1);
      const share = shares[states.word(row, 0)];
      for (let x = Math.floor(from); x < to; x++) {
        share[x] += density * (Math.min(to, x + 1) - Math.max(from, x));
      }
    });
    // Blocked goes first and fills the track; the others rise from the bottom over it.
    ["blocked", "runnable", "running"].forEach((name, i) => {
      const stacked = shares.slice(0, shares.length - i);
      const heights = shares[0].map((_, x) => {
        let sum = 0;
        for (const share of stacked) {
          sum += share[x];
        }
        return Math.ceil(Math.min(sum, 1) * STATE_HEIGHT);
      });
      this.context.fillStyle = this.colours[name];
      this.drawColumns(heights, top + STATE_HEIGHT);
    });
  }

  /**
   * @param {Track} track
   * @param {TrackBand} band
   * @param {number} top
   */
  drawBand({ threads }, { series, colour, has }, top) {
    const { context, colours } = this;
    let drawnTo = -1;
    series.touching(threads, this.view, (row) => {
      const from = this.xOf(series.start(row));
      const width = this.xOf(series.end[row]) - from;
      if (has(row) && (width >= 2 || from + width >= drawnTo + 1)) {
        drawnTo = from + width;
        const failed = series !== trace.calls && series.word(row, 1) & 1;
        context.fillStyle = colours[failed ? "failed" : colour];
        context.fillRect(from, top, Math.max(width - 1, 1), BAND_HEIGHT - 1);
        const times = series.count[row] > 1 ? ` \u00d7${series.count[row]}` : "";
        context.fillStyle = colours.ink;
        const label = trace.texts[series.word(row, 0)] + times;
        drawLabel(context, label, { x: from + 2, y: top + 6 }, width - 4);
      }
    });
  }

  /**
   * @param {Moment[]} moments
   * @param {string} colour
   * @param {number} top
   * @param {number} height
   */
  drawMoments(moments, colour, top, height) {
    this.context.fillStyle = this.colours[colour];
    for (const { start, duration } of moments) {
      if (start <= this.view.to && start + duration >= this.view.from) {
        const x = this.xOf(start);
        this.context.fillRect(x, top, Math.max(this.xOf(start + duration) - x, 2), height);
      }
    }
  }
}
