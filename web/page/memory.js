// Memory accesses, address against time. Addresses that were never touched take no room.
/* global report, byId, formatSize, formatTime, themeColour, canvasStart, drawLabel, drawTimeAxis,
   onHover, onDrag, clamp, GUTTER, AXIS_HEIGHT */
/* exported MemoryMap */
"use strict";

const MEMORY_HEIGHT = 480;
const MEMORY_PLOT = MEMORY_HEIGHT - AXIS_HEIGHT;

/** Gives each band its span of the height, by address; small ones get more than their share. */
function layOutBands() {
  const bands = [...report.memory].sort((a, b) => a.rows[0][0] * a.step - b.rows[0][0] * b.step);
  const whole = bands.reduce((sum, band) => sum + Math.sqrt(band.rows.length), 0);
  let to = 0;
  return bands.map((band) => {
    const from = to;
    to += Math.sqrt(band.rows.length) / whole;
    return { ...band, from, to };
  });
}

/**
 * The part of `span` that lies between two fractions of it.
 * @param {Span} span
 * @param {number} from
 * @param {number} to
 */
function narrowSpan(span, from, to) {
  const length = span.to - span.from;
  return { from: span.from + clamp(from, 0, 1) * length, to: span.from + clamp(to, 0, 1) * length };
}

class MemoryMap {
  constructor() {
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("memory"));
    this.bands = layOutBands();
    this.times = { from: 0, to: 1 };
    this.places = { from: 0, to: 1 };
    this.layers = ["read", "write"].map((name) => ({
      name,
      box: /** @type {HTMLInputElement} */ (byId(`memory-${name}s`)),
    }));
    this.layers.forEach(({ box }) => box.addEventListener("change", () => this.draw()));
    byId("memory-reset").addEventListener("click", () => {
      this.times = this.places = { from: 0, to: 1 };
      this.draw();
    });
    onHover(this.canvas, (point) => this.describe(point));
    onDrag(this.canvas, (low, high, done) => {
      if (done && high.x - low.x > 3 && high.y - low.y > 3 && high.x > GUTTER + 3) {
        Object.assign(this, this.spansOf(low, { x: high.x, y: Math.max(high.y, AXIS_HEIGHT + 1) }));
      }
      const context = this.draw();
      if (!done) {
        context.strokeStyle = themeColour("ink");
        context.strokeRect(low.x, low.y, high.x - low.x, high.y - low.y);
      }
    });
    this.draw();
  }

  /**
   * @param {Point} low
   * @param {Point} high
   */
  spansOf(low, high) {
    const width = this.canvas.clientWidth - GUTTER;
    const [top, bottom] = [low, high].map(({ y }) => (y - AXIS_HEIGHT) / MEMORY_PLOT);
    return {
      times: narrowSpan(this.times, (low.x - GUTTER) / width, (high.x - GUTTER) / width),
      places: narrowSpan(this.places, top, bottom),
    };
  }

  /** @param {Point} point */
  describe(point) {
    const { times, places } = this.spansOf(point, point);
    const band = this.bands.find(({ to }) => places.from < to);
    if (!band || point.y < AXIS_HEIGHT) {
      return "";
    }
    const depth = (places.from - band.from) / (band.to - band.from);
    const row = band.rows[Math.floor(depth * band.rows.length)];
    const bin = Math.floor(times.from * report.memoryBins);
    const at = row.findIndex((value, index) => index % 3 === 1 && value === bin);
    const [reads, writes] = at < 0 ? [0, 0] : row.slice(at + 1, at + 3);
    return [
      `${band.name}  ${band.mapping}`,
      `${formatSize(band.step)} at 0x${(row[0] * band.step).toString(16)}`,
      `${formatTime(times.from)}: ${reads} reads, ${writes} writes`,
    ].join("\n");
  }

  /** @param {number} place */
  yOf(place) {
    const { from, to } = this.places;
    return AXIS_HEIGHT + ((place - from) / (to - from)) * MEMORY_PLOT;
  }

  /**
   * With both layers on, reads take the left half of each cell and writes the right.
   * @param {CanvasRenderingContext2D} context
   * @param {number} layer
   */
  drawLayer(context, layer) {
    const halved = this.layers.every(({ box }) => box.checked);
    const firstBin = this.times.from * report.memoryBins;
    const binsShown = (this.times.to - this.times.from) * report.memoryBins;
    const width = (this.canvas.clientWidth - GUTTER) / binsShown;
    context.fillStyle = themeColour(this.layers[layer].name);
    for (const band of this.bands) {
      const height = (this.yOf(band.to) - this.yOf(band.from)) / band.rows.length;
      band.rows.forEach((row, index) => {
        const y = this.yOf(band.from) + index * height;
        for (let i = 1; i < row.length; i += 3) {
          if (row[i + 1 + layer]) {
            const shared = halved && row[i + 2 - layer];
            const x = GUTTER + (row[i] - firstBin + (shared ? layer / 2 : 0)) * width;
            context.globalAlpha = Math.min(0.7 + Math.log10(row[i + 1 + layer]) / 10, 1);
            context.fillRect(x, y, shared ? width / 2 : width, Math.max(height, 2));
          }
        }
      });
    }
    context.globalAlpha = 1;
  }

  /** @param {CanvasRenderingContext2D} context */
  drawBandNames(context) {
    for (const band of this.bands) {
      const top = Math.max(this.yOf(band.from), AXIS_HEIGHT);
      const room = this.yOf(band.to) - top;
      context.fillStyle = themeColour("line");
      context.fillRect(0, top, room > 0 ? this.canvas.clientWidth : 0, 1);
      const labels = [band.name, band.mapping].map((text) => text.replace(/^\/.*\//, ""));
      [...new Set(labels)].forEach((text, line) => {
        context.fillStyle = themeColour(line ? "faint" : "ink");
        if (room >= 12 * (line + 1)) {
          drawLabel(context, text, { x: 0, y: top + 7 + 12 * line }, GUTTER - 6);
        }
      });
    }
  }

  draw() {
    const context = canvasStart(this.canvas, MEMORY_HEIGHT);
    this.layers.forEach(({ box }, layer) => box.checked && this.drawLayer(context, layer));
    context.clearRect(0, 0, GUTTER, MEMORY_HEIGHT);
    context.clearRect(0, 0, this.canvas.clientWidth, AXIS_HEIGHT);
    drawTimeAxis(context, this.times);
    this.drawBandNames(context);

    const whole = [this.times, this.places].every(({ from, to }) => to - from >= 1);
    byId("memory-reset").hidden = whole;
    byId("memory-status").textContent = whole
      ? "Drag a rectangle to zoom"
      : `${formatTime(this.times.from)} to ${formatTime(this.times.to)}`;
    return context;
  }
}
