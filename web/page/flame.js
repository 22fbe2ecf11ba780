// The flame graph, with callers on top, for any part of the range.
/* global report, byId, tabs, formatDuration, formatSize, themeColour, canvasStart, drawLabel,
   pointOf, onHover, clamp */
/* exported FlameGraph */
"use strict";

const FLAME_ROW = 17;
/** Browsers refuse canvases much higher than this; zooming in shows the deeper rows. */
const FLAME_MAX_ROWS = 400;
const FLAME_CALLERS_SHOWN = 40;

/**
 * Adds up the boxes for a part of the range. A bin at its edge counts for its overlap.
 * @param {Flame} flame
 * @param {Span} span
 */
function layOutFlame(flame, span) {
  const boxes = Array.from({ length: flame.boxes.length / 2 }, (_, index) => ({
    caller: flame.boxes[2 * index],
    name: flame.boxes[2 * index + 1],
    total: 0,
    samples: 0,
    start: 0,
    used: 0,
    depth: 0,
  }));
  for (let i = 0; i < flame.entries.length; i += 3) {
    const bin = flame.entries[i + 1];
    const overlap = Math.min(span.to * flame.bins, bin + 1) - Math.max(span.from * flame.bins, bin);
    const share = flame.bins > 1 ? clamp(overlap, 0, 1) : 1;
    boxes[flame.entries[i]].total += flame.entries[i + 2] * share;
    boxes[flame.entries[i]].samples += (flame.samples[i / 3] || 0) * share;
  }
  for (const box of boxes.slice(1).reverse()) {
    boxes[box.caller].total += box.total;
    boxes[box.caller].samples += box.samples;
  }
  for (const box of boxes.slice(1)) {
    const caller = boxes[box.caller];
    box.depth = caller.depth + 1;
    box.start = caller.start + caller.used;
    caller.used += box.total;
  }
  return boxes;
}

/** @param {Flame} flame */
function flameColours(flame) {
  const kernel = new Set(flame.kernel);
  const userHue = { cpu: 12, waits: 215, heap: 95, live: 95 }[flame.measure];
  return flame.names.map((name, index) => {
    const hash = Array.from(name).reduce((sum, c) => (sum * 31 + c.charCodeAt(0)) % 3600, 0);
    const hue = (kernel.has(index) ? 170 : userHue) + (hash % 36);
    const saturation = !index || name.startsWith("[") ? 22 : 75;
    return `hsl(${hue}, ${saturation}%, ${66 + Math.floor(hash / 360)}%)`;
  });
}

class FlameGraph {
  constructor() {
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("flame"));
    this.search = /** @type {HTMLInputElement} */ (byId("flame-search"));
    this.flame = report.flames[0];
    this.span = { from: 0, to: 1 };
    this.boxes = layOutFlame(this.flame, this.span);
    this.focus = 0;
    /** @type {string[]} */
    this.colours = [];
    /** @type {{index: number, x: number, y: number, width: number}[]} */
    this.drawn = [];

    tabs(byId("flame-tabs"), report.flames.map((flame) => flame.title), (index) => {
      this.flame = report.flames[index];
      this.colours = flameColours(this.flame);
      this.focus = 0;
      this.show(this.span);
    });
    this.search.addEventListener("input", () => this.draw());
    byId("flame-reset").addEventListener("click", () => this.zoom(0));
    this.canvas.addEventListener("click", (event) => {
      const hit = this.boxAt(pointOf(this.canvas, event));
      this.zoom(hit ? hit.index : this.focus);
    });
    onHover(this.canvas, (point) => {
      const hit = this.boxAt(point);
      const box = hit && this.boxes[hit.index];
      return box ? `${this.flame.names[box.name]}\n${this.describe(box)}` : "";
    });
  }

  /** @param {Span} span */
  show(span) {
    this.span = span;
    this.boxes = layOutFlame(this.flame, span);
    this.zoom(this.boxes[this.focus].total ? this.focus : 0);
  }

  /** @param {number} index */
  zoom(index) {
    this.focus = index;
    byId("flame-reset").hidden = !index;
    this.draw();
  }

  /** @param {Point} point */
  boxAt({ x, y }) {
    return this.drawn.find(
      (box) => x >= box.x && x < box.x + box.width && y >= box.y && y < box.y + FLAME_ROW
    );
  }

  /** @param {{total: number, samples: number}} sums */
  format({ total, samples }) {
    if (this.flame.measure === "cpu") {
      return `${Math.round(samples).toLocaleString("en")} samples`;
    }
    return this.flame.measure === "waits" ? formatDuration(total) : formatSize(total);
  }

  /** @param {{total: number, samples: number}} sums */
  describe(sums) {
    return `${this.format(sums)}, ${((100 * sums.total) / (this.boxes[0].total || 1)).toFixed(1)}%`;
  }

  /** @param {boolean[]} found By name. */
  showStatus(found) {
    const inside = [false];
    const sums = { total: 0, samples: 0 };
    for (const box of this.boxes.slice(1)) {
      if (found[box.name] && !inside[box.caller]) {
        sums.total += box.total;
        sums.samples += box.samples;
      }
      inside.push(found[box.name] || inside[box.caller]);
    }
    const ignoresSpan = this.flame.bins === 1 && this.span.to - this.span.from < 1;
    byId("flame-status").textContent = [
      this.format(this.boxes[0]) + (ignoresSpan ? " in the whole trace" : ""),
      ...(this.focus ? [`zoomed to ${this.describe(this.boxes[this.focus])}`] : []),
      ...(this.search.value ? [`found ${this.describe(sums)}`] : []),
    ].join("; ");
  }

  place() {
    const focus = this.boxes[this.focus];
    const scale = this.canvas.clientWidth / (focus.total || 1);
    const top = Math.max(focus.depth - FLAME_CALLERS_SHOWN, 0);
    this.drawn = [];
    this.boxes.forEach((box, index) => {
      const x = Math.max(box.start - focus.start, 0) * scale;
      const width = Math.min(box.start + box.total - focus.start, focus.total) * scale - x;
      if (width >= 0.3 && box.depth >= top && box.depth < top + FLAME_MAX_ROWS) {
        this.drawn.push({ index, x, y: (box.depth - top) * FLAME_ROW, width });
      }
    });
  }

  draw() {
    const word = this.search.value.toLowerCase();
    const found = this.flame.names.map((name) => word !== "" && name.toLowerCase().includes(word));
    this.showStatus(found);
    this.place();
    const height = this.drawn.reduce((most, box) => Math.max(most, box.y), 0) + FLAME_ROW;
    const context = canvasStart(this.canvas, height);
    const foundColour = themeColour("found");
    for (const { index, x, y, width } of this.drawn) {
      const box = this.boxes[index];
      context.globalAlpha = box.depth < this.boxes[this.focus].depth ? 0.6 : 1;
      context.fillStyle = found[box.name] ? foundColour : this.colours[box.name];
      context.fillRect(x, y, width > 2 ? width - 1 : width, FLAME_ROW - 1);
      context.fillStyle = "#111";
      drawLabel(context, this.flame.names[box.name], { x: x + 3, y: y + FLAME_ROW / 2 }, width - 6);
    }
  }
}
