// Each thread's states, stalls and marks, under the CPU samples. Dragging selects a range.
/* global report, byId, formatDuration, formatTime, themeColour, canvasStart, drawLabel,
   drawTimeAxis, onHover, onDrag, clamp, GUTTER, AXIS_HEIGHT */
/* exported Timeline */
"use strict";

const OVERVIEW_HEIGHT = 30;
const TRACK_HEIGHT = 20;
const TRACKS_TOP = AXIS_HEIGHT + OVERVIEW_HEIGHT;
const STATES = /** @type {const} */ (["running", "runnable", "blocked"]);

/**
 * @param {string} letters
 * @param {number} bin
 */
function stateShare(letters, bin) {
  return (letters.charCodeAt(bin) - "a".charCodeAt(0)) / 25;
}

/** The CPU samples in each bin. */
function samplesByBin() {
  const flame = report.flames.find((candidate) => candidate.measure === "cpu");
  const bins = Math.min(flame ? flame.bins : 0, 256);
  const counts = new Array(bins).fill(0);
  for (let i = 0; flame && i < flame.entries.length; i += 3) {
    counts[Math.floor((flame.entries[i + 1] * bins) / flame.bins)] += flame.entries[i + 2];
  }
  return counts;
}

class Timeline {
  /** @param {(span: Span) => void} onSelect */
  constructor(onSelect) {
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
    this.span = { from: 0, to: 1 };
    this.onSelect = onSelect;
    this.samples = samplesByBin();
    /** Moments of a thread without a track go in the overview, which is track -1. */
    this.tracks = new Map(report.threads.map((thread, track) => [thread.tid, track]));

    onHover(this.canvas, (point) => this.describe(point));
    onDrag(this.canvas, (low, high) => {
      const isDrag = high.x - low.x > 3 && high.x > GUTTER;
      const dragged = { from: this.fractionAt(low.x), to: this.fractionAt(high.x) };
      this.select(isDrag ? dragged : this.clickedSpan(low));
    });
    byId("range-reset").addEventListener("click", () => this.select({ from: 0, to: 1 }));

    const { threads, threadCount, marks, markCount } = report;
    byId("timeline-note").textContent = [
      threads.length < threadCount ? `Busiest ${threads.length} of ${threadCount} threads.` : "",
      marks.length < markCount ? `${marks.length} of ${markCount} marks.` : "",
    ].join(" ");
    this.select(this.span);
  }

  /** @param {Span} span */
  select(span) {
    const whole = span.to - span.from >= 1;
    this.span = span;
    byId("range").textContent = whole
      ? "Drag over a range, or click a stall, to see its flame graph"
      : `${formatTime(span.from)} to ${formatTime(span.to)}`;
    byId("range-reset").hidden = whole;
    this.draw();
    this.onSelect(span);
  }

  /** @param {number} x */
  fractionAt(x) {
    return clamp((x - GUTTER) / (this.canvas.clientWidth - GUTTER), 0, 1);
  }

  /** @param {number} fraction */
  xOf(fraction) {
    return GUTTER + clamp(fraction, 0, 1) * (this.canvas.clientWidth - GUTTER);
  }

  /** @param {Moment} moment */
  place(moment) {
    const track = this.tracks.get(moment.tid);
    const from = moment.start / report.duration;
    const to = from + moment.duration / report.duration;
    const y = TRACKS_TOP + (track === undefined ? -1 : track) * TRACK_HEIGHT;
    return { from, to, y, x: this.xOf(from), width: Math.max(this.xOf(to) - this.xOf(from), 2) };
  }

  /**
   * @param {Moment[]} moments
   * @param {Point} point
   */
  momentsAt(moments, point) {
    return moments.filter((moment) => {
      const { x, y, width } = this.place(moment);
      const inLane = point.y >= y && point.y < y + TRACK_HEIGHT;
      return inLane && point.x >= x - 2 && point.x <= x + width + 2;
    });
  }

  /**
   * @param {Point} point
   * @returns {Span}
   */
  clickedSpan(point) {
    const [stall] = this.momentsAt(report.stalls, point);
    return stall ? this.place(stall) : { from: 0, to: 1 };
  }

  /** @param {Point} point */
  describe(point) {
    const fraction = this.fractionAt(point.x);
    const lines = [formatTime(fraction)];
    const thread = report.threads[Math.floor((point.y - TRACKS_TOP) / TRACK_HEIGHT)];
    if (thread) {
      const bin = Math.min(Math.floor(fraction * thread.running.length), thread.running.length - 1);
      const states = STATES.filter((state) => stateShare(thread[state], bin));
      lines.push(`${thread.name} ${thread.tid}: ${states.join(", ") || "not followed"}`);
    }
    for (const stall of this.momentsAt(report.stalls, point).slice(0, 3)) {
      lines.push(`stall of ${formatDuration(stall.duration)}: ${stall.text}`);
    }
    for (const mark of this.momentsAt(report.marks, point).slice(0, 5)) {
      lines.push(`mark: ${mark.text}`);
    }
    return point.x < GUTTER ? "" : lines.join("\n");
  }

  /** @param {CanvasRenderingContext2D} context */
  drawOverview(context) {
    const most = Math.max(...this.samples, 1);
    const width = (this.canvas.clientWidth - GUTTER) / this.samples.length;
    context.fillStyle = themeColour("faint");
    context.fillText(this.samples.length ? "CPU samples" : "", 0, TRACKS_TOP - OVERVIEW_HEIGHT / 2);
    this.samples.forEach((count, bin) => {
      const height = ((OVERVIEW_HEIGHT - 6) * count) / most;
      context.fillRect(GUTTER + bin * width, TRACKS_TOP - 4 - height, width, height);
    });
  }

  /** @param {CanvasRenderingContext2D} context */
  drawLanes(context) {
    const colours = STATES.map(themeColour);
    const ink = themeColour("ink");
    const available = this.canvas.clientWidth - GUTTER;
    report.threads.forEach((thread, track) => {
      const top = TRACKS_TOP + track * TRACK_HEIGHT;
      const bins = thread.running.length;
      context.fillStyle = ink;
      drawLabel(context, `${thread.tid} ${thread.name}`, { x: 0, y: top + 8 }, GUTTER - 6);
      // Blocked goes first and fills the track; the others rise from the bottom over it.
      for (let state = STATES.length - 1; state >= 0; state--) {
        context.fillStyle = colours[state];
        const stacked = STATES.slice(0, state + 1).map((name) => thread[name]);
        for (let bin = 0; bin < bins; bin++) {
          const share = stacked.reduce((sum, letters) => sum + stateShare(letters, bin), 0);
          const height = Math.ceil(Math.min(share, 1) * (TRACK_HEIGHT - 6));
          const x = Math.floor(GUTTER + (bin * available) / bins);
          context.fillRect(x, top + TRACK_HEIGHT - 6 - height, Math.ceil(available / bins), height);
        }
      }
    });
  }

  /** @param {CanvasRenderingContext2D} context */
  drawMoments(context) {
    context.fillStyle = themeColour("stall");
    for (const { x, y, width } of report.stalls.map((stall) => this.place(stall))) {
      context.fillRect(x, y + TRACK_HEIGHT - 5, width, 3);
    }
    context.fillStyle = themeColour("mark");
    for (const { x, y } of report.marks.map((mark) => this.place(mark))) {
      context.fillRect(x - 1, y - 1, 2, TRACK_HEIGHT - 2);
    }
  }

  draw() {
    const height = TRACKS_TOP + report.threads.length * TRACK_HEIGHT;
    const context = canvasStart(this.canvas, height);
    drawTimeAxis(context, { from: 0, to: 1 });
    this.drawOverview(context);
    this.drawLanes(context);
    this.drawMoments(context);
    context.fillStyle = themeColour("paper");
    context.globalAlpha = 0.7;
    context.fillRect(GUTTER, AXIS_HEIGHT, this.xOf(this.span.from) - GUTTER, height);
    context.fillRect(this.xOf(this.span.to), AXIS_HEIGHT, this.canvas.clientWidth, height);
  }
}
