// The timeline: zooming, panning, and selecting a range.
/* global report, trace, state, go, byId, inputById, classed, pointOf, onHover, onDrag, onKeys,
   canvasStart, themeColour, drawTimeAxis, GUTTER, AXIS_HEIGHT, parseSpan, spanText, viewAround,
   selectedThreads, commandFor, ProcessTree, TrackPainter, eventAt, describeEvent, drawWakeups,
   requestChoice, clamp, formatCount, formatDuration, formatSeconds */
/* exported Timeline */
"use strict";

const OVERVIEW_HEIGHT = 24;
const LEAST_VIEW_NS = 100;
/** In pixels: how far a click may miss an event, or move without being a drag. */
const REACH = 2;

/**
 * Scales the view about a point and moves it; both are fractions of its length.
 * @param {number} factor
 * @param {number} about
 * @param {number} shift
 */
function moveView(factor, about, shift) {
  const { from, to } = parseSpan(state.view);
  const length = Math.min(Math.max((to - from) * factor, LEAST_VIEW_NS), report.to - report.from);
  const wanted = from + (about + shift) * (to - from) - about * length;
  const start = clamp(wanted, report.from, report.to - length);
  go({ view: spanText({ from: start, to: start + length }) }, "view");
}

function zoomToRange() {
  go({ view: viewAround(parseSpan(state.range)) });
}

/**
 * Selects the next or the previous stretch of one state, of the first selected thread.
 * @param {number} direction
 */
function stepRange(direction) {
  const { states } = trace;
  const range = parseSpan(state.range);
  /** @type {Span | undefined} */
  let next;
  const searched = parseSpan(state.range ? "" : state.view);
  states.touching(selectedThreads().slice(0, 1), searched, (row) => {
    const from = states.start(row);
    const isNext = direction > 0 ? !next && from >= range.to : states.end[row] <= range.from;
    if (states.length[row] && (state.range ? isNext : !next)) {
      next = { from, to: states.end[row] };
    }
  });
  if (next) {
    const view = parseSpan(state.view);
    const inSight = next.from >= view.from && next.to <= view.to;
    go({ range: spanText(next), view: inSight ? state.view : viewAround(next) }, "step");
  }
}

/**
 * What the timeline lacks.
 * @param {boolean} hasArrows
 */
function timelineNote(hasArrows) {
  const { stalls, stallCount, marks, markCount } = report;
  /** @type {("samples" | "states" | "waits" | "syscalls" | "requests" | "calls")[]} */
  const kinds = ["samples", "states", "waits", "syscalls", "requests", "calls"];
  const summed = kinds
    .filter((kind) => trace[kind].step > 1)
    .map((kind) => `${kind} in steps of ${formatDuration(trace[kind].step)}`);
  const note = classed("p", "note", [
    hasArrows ? "" : "Zoom in, or select a thread, to see who woke whom.",
    stalls.length < stallCount ? "Only the longest stalls are marked; see `report stalls`." : "",
    marks.length < markCount ? "Only some marks are shown; see `dump --kind mark`." : "",
  ].join(" "));
  if (summed.length) {
    note.append(` Brief events are summed: ${summed.join(", ")}. To see each, select less and run `,
      commandFor("--html part.html", parseSpan(state.range)));
  }
  return note;
}

class Timeline {
  constructor() {
    this.axis = byId("axis");
    this.canvas = byId("timeline");
    this.frame = byId("tracks");
    this.tree = new ProcessTree();
    /**
     * While the pointer is down: the range so far.
     * @type {Span | null}
     */
    this.dragged = null;
    /**
     * Where the pointer last was, if it is panning.
     * @type {number | null}
     */
    this.panX = null;

    this.frame.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(this.frame);
    onHover(this.canvas, (point) => {
      const hit = this.hitAt(point);
      return hit ? `${hit.track.label}: ${describeEvent(hit.track, hit.event)}` : "";
    });
    for (const canvas of [this.axis, this.canvas]) {
      onDrag(canvas, (start, now, event) => this.drag(start, now, event, canvas === this.canvas));
      canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    }
    this.bindKeys();
    this.bindBar();
  }

  bindKeys() {
    const [closer, further] = [0.5, 2].map((factor) => () => moveView(factor, 0.5, 0));
    const [left, right] = [-0.2, 0.2].map((shift) => () => moveView(1, 0, shift));
    onKeys(this.canvas, {
      ...{ w: closer, "+": closer, "=": closer, s: further, "-": further },
      ...{ a: left, ArrowLeft: left, d: right, ArrowRight: right },
      ",": () => stepRange(-1),
      ".": () => stepRange(1),
      Enter: () => go({ range: state.view }),
      z: zoomToRange,
      Escape: () => go({ range: "", view: "" }),
    });
  }

  bindBar() {
    const fields = [inputById("from"), inputById("to")];
    fields.forEach((field) => field.addEventListener("change", () => {
      const [from, to] = fields.map(({ value }) => parseFloat(value) * 1e9);
      go({ range: spanText(parseSpan(`${from},${from < to ? to : report.to}`)) });
      this.show();
    }));
    byId("range-zoom").addEventListener("click", zoomToRange);
    byId("view-reset").addEventListener("click", () => go({ view: "" }));
    byId("range-reset").addEventListener("click", () => go({ range: "", view: "" }));
    byId("threads-reset").addEventListener("click", () => go({ pid: "", tid: "" }));
  }

  get width() {
    return this.canvas.clientWidth - GUTTER;
  }

  /** @param {number} x */
  timeAt(x) {
    const { from, to } = parseSpan(state.view);
    return from + clamp((x - GUTTER) / this.width, 0, 1) * (to - from);
  }

  /** @param {Point} point */
  hitAt({ x, y }) {
    const down = y + this.frame.scrollTop;
    const track = this.tree.tracks.find(({ top, height }) => down >= top && down < top + height);
    const near = { from: this.timeAt(x - REACH), to: this.timeAt(x + REACH) };
    const event = track && x >= GUTTER && eventAt(track, down - track.top, near);
    return track && event ? { track, event } : undefined;
  }

  /** @param {WheelEvent} event */
  wheel(event) {
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) {
      const about = clamp((pointOf(this.canvas, event).x - GUTTER) / this.width, 0, 1);
      moveView(2 ** (clamp(event.deltaY, -60, 60) / 100), about, 0);
    } else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) {
      moveView(1, 0, sideways / this.width);
    } else {
      return;
    }
    event.preventDefault();
  }

  /**
   * @param {Point} start
   * @param {Point} now
   * @param {PointerEvent} event
   * @param {boolean} onTracks
   */
  drag(start, now, event, onTracks) {
    const done = event.type === "pointerup";
    if (event.shiftKey || this.panX !== null) {
      moveView(1, 0, ((this.panX === null ? start.x : this.panX) - now.x) / this.width);
      this.panX = done ? null : now.x;
      return;
    }
    const [from, to] = [start.x, now.x].sort((a, b) => a - b).map((x) => this.timeAt(x));
    const range = Math.abs(now.x - start.x) > REACH && from < to ? { from, to } : null;
    this.dragged = done ? null : range;
    const hit = done && !range && onTracks ? this.hitAt(now) : undefined;
    if (hit && hit.event.series === trace.requests) {
      go(requestChoice(hit.event.row));
    } else if (hit && hit.event.from < hit.event.to) {
      const { tid } = trace.threads[hit.track.threads[0]];
      go({ range: spanText(hit.event), pid: "", tid: String(tid) });
    } else if (done) {
      go({ range: range ? spanText(range) : "" });
    }
    this.draw();
  }

  show() {
    const { from, to } = parseSpan(state.range);
    const count = selectedThreads().length;
    inputById("from").value = formatSeconds(from);
    inputById("to").value = formatSeconds(to);
    byId("selection").textContent =
      `${formatDuration(to - from)}, ${formatCount(count)} thread${count === 1 ? "" : "s"}`;
    byId("range-zoom").hidden = byId("range-reset").hidden = !state.range;
    byId("view-reset").hidden = !state.view;
    byId("threads-reset").hidden = !state.pid && !state.tid;
    this.tree.show();
    this.draw();
  }

  /**
   * Pales what is outside the range.
   * @param {TrackPainter} painter
   * @param {number} top
   * @param {number} height
   */
  drawRange(painter, top, height) {
    const { context } = painter;
    const range = this.dragged || parseSpan(state.range);
    const [from, to] = [painter.xOf(range.from), painter.xOf(range.to)];
    context.fillStyle = themeColour("paper");
    context.globalAlpha = 0.6;
    context.fillRect(0, top, from, height);
    context.fillRect(to, top, painter.width - to, height);
    context.globalAlpha = 1;
    context.fillStyle = themeColour("accent");
    for (const x of this.dragged || state.range ? [from, to] : []) {
      context.fillRect(x - 0.5, top, 1, height);
    }
  }

  /**
   * @param {Span} view
   * @param {number[]} selected
   */
  drawAxis(view, selected) {
    this.axis.style.width = `${this.canvas.clientWidth}px`;
    const context = canvasStart(this.axis, AXIS_HEIGHT + OVERVIEW_HEIGHT);
    drawTimeAxis(context, view);
    context.textAlign = "right";
    context.fillText(trace.samples.size ? "CPU samples" : "", GUTTER - 8, AXIS_HEIGHT + 14);
    context.translate(GUTTER, 0);
    const painter = new TrackPainter(context, view, this.width);
    painter.drawSamples(selected, AXIS_HEIGHT, OVERVIEW_HEIGHT - 3);
    painter.drawMoments(report.marks, "mark", AXIS_HEIGHT, 6);
    this.drawRange(painter, AXIS_HEIGHT, OVERVIEW_HEIGHT);
  }

  /** The canvas stays put while the tree scrolls, and only has the tracks in sight. */
  draw() {
    const view = parseSpan(state.view);
    const selected = new Set(selectedThreads());
    const { scrollTop, clientHeight } = this.frame;
    const context = canvasStart(this.canvas, clientHeight);
    this.canvas.style.marginBottom = `${-clientHeight}px`;
    context.translate(GUTTER, -scrollTop);
    const painter = new TrackPainter(context, view, this.width);
    for (const track of this.tree.tracks) {
      if (track.top + track.height > scrollTop && track.top < scrollTop + clientHeight) {
        context.globalAlpha = track.threads.some((index) => selected.has(index)) ? 1 : 0.35;
        painter.draw(track, track.top);
      }
    }
    context.globalAlpha = 1;
    const sight = { from: scrollTop, to: scrollTop + clientHeight };
    const hasArrows = drawWakeups(painter, this.tree.tracks, selected, sight);
    this.drawRange(painter, scrollTop, clientHeight);
    this.drawAxis(view, [...selected]);
    byId("timeline-note").replaceChildren(timelineNote(hasArrows));
  }
}
