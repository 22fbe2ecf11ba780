// Memory accesses, address against time. Addresses that were never touched take no room.
/* global report, state, go, byId, inputById, formatCount, formatSize, formatSpan, themeColour,
   canvasStart, drawLabel, drawTimeAxis, onHover, onDrag, onKeys, clamp, GUTTER, AXIS_HEIGHT */
/* exported MemoryMap */
"use strict";

const MEMORY_HEIGHT = 480;
const MEMORY_PLOT = MEMORY_HEIGHT - AXIS_HEIGHT;
const LEAST_CELL_HEIGHT = 2;
const ADDRESS_WIDTH = 130;
const ADDRESS_SPACING = 28;
const LAYERS = ["read", "write"];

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

/** The part of the map that is shown, in fractions of its width and of its height. */
function shownPart() {
  const edges = state.map.split(",").map((edge) => clamp(Number(edge), 0, 1));
  const [times, places] = [0, 2].map((i) => {
    return edges[i] < edges[i + 1] ? { from: edges[i], to: edges[i + 1] } : { from: 0, to: 1 };
  });
  return { times, places };
}

/**
 * Shows the part between these fractions of what is shown now. They may lie outside it.
 * @param {number[]} edges Left, right, top and bottom.
 * @param {string} [gesture]
 */
function reframeMap(edges, gesture) {
  const { times, places } = shownPart();
  const map = [times, places].flatMap(({ from, to }, i) => {
    const length = clamp((edges[2 * i + 1] - edges[2 * i]) * (to - from), 1e-6, 1);
    const start = clamp(from + edges[2 * i] * (to - from), 0, 1 - length);
    return [start, start + length].map((edge) => Number(edge.toFixed(8)));
  }).join();
  go({ map: map === "0,1,0,1" ? "" : map }, gesture);
}

/** @param {Span} fractions */
function timesOfFractions({ from, to }) {
  const length = report.to - report.from;
  return { from: report.from + Math.ceil(from * length), to: report.from + Math.ceil(to * length) };
}

/**
 * @param {Band} band
 * @param {number[]} row
 */
function addressOf(band, row) {
  return `0x${(row[0] * band.step).toString(16)}`;
}

class MemoryMap {
  constructor() {
    this.canvas = byId("memory");
    this.bands = layOutBands();
    /**
     * The cells as they were drawn, so that a tooltip is about the one that is seen.
     * @type {{band: Band, row: number[], at: number, x: number, y: number, width: number,
     *   height: number}[]}
     */
    this.cells = [];
    LAYERS.forEach((name) => byId(`memory-${name}s`).addEventListener("change", () => {
      go({ hide: LAYERS.filter((layer) => !inputById(`memory-${layer}s`).checked).join() });
    }));
    byId("memory-reset").addEventListener("click", () => go({ map: "" }));
    onHover(this.canvas, (point) => this.describe(point));
    onDrag(this.canvas, (start, now, event) => this.drag(start, now, event.type === "pointerup"));
    const reframe = (/** @type {number[]} */ ...edges) => () => reframeMap(edges, "map");
    onKeys(this.canvas, {
      "+": reframe(0.25, 0.75, 0.25, 0.75),
      "-": reframe(-0.5, 1.5, -0.5, 1.5),
      ArrowLeft: reframe(-0.2, 0.8, 0, 1),
      ArrowRight: reframe(0.2, 1.2, 0, 1),
      ArrowUp: reframe(0, 1, -0.2, 0.8),
      ArrowDown: reframe(0, 1, 0.2, 1.2),
      Escape: () => go({ map: "" }),
    });
  }

  /**
   * @param {Point} start
   * @param {Point} now
   * @param {boolean} done
   */
  drag(start, now, done) {
    const width = this.canvas.clientWidth - GUTTER;
    const [xs, ys] = [
      [start, now].map(({ x }) => (x - GUTTER) / width),
      [start, now].map(({ y }) => (y - AXIS_HEIGHT) / MEMORY_PLOT),
    ].map((pair) => pair.map((edge) => clamp(edge, 0, 1)).sort((a, b) => a - b));
    if (done && (xs[1] - xs[0]) * width > 3 && (ys[1] - ys[0]) * MEMORY_PLOT > 3) {
      reframeMap([...xs, ...ys]);
    }
    const context = this.draw();
    if (!done) {
      context.strokeStyle = themeColour("ink");
      context.strokeRect(start.x, start.y, now.x - start.x, now.y - start.y);
    }
  }

  /** @param {Point} point */
  describe({ x, y }) {
    const under = this.cells.filter((cell) => {
      return x >= cell.x && x < cell.x + cell.width && y >= cell.y && y < cell.y + cell.height;
    });
    if (!under.length || x < GUTTER || y < AXIS_HEIGHT) {
      return "";
    }
    const { band, row, at } = under[under.length - 1];
    const [bin, reads, writes] = row.slice(at, at + 3);
    const [from, to] = [bin, bin + 1].map((edge) => edge / report.memoryBins);
    return [
      `${band.name}  ${band.mapping}`,
      `${formatSize(band.step)} at ${addressOf(band, row)}`,
      formatSpan(timesOfFractions({ from, to })),
      `${formatCount(reads)} reads, ${formatCount(writes)} writes`,
      under.length > 1 ? `It covers ${under.length - 1} more; zoom in to see them.` : "",
    ].join("\n").trim();
  }

  /** @param {Span} band */
  pixelsOf(band) {
    const { from, to } = shownPart().places;
    const scale = MEMORY_PLOT / (to - from);
    return { top: AXIS_HEIGHT + (band.from - from) * scale, height: (band.to - band.from) * scale };
  }

  /**
   * A cell with both has its reads in the left half, and its writes in the right.
   * @param {CanvasRenderingContext2D} context
   */
  drawCells(context) {
    const { from, to } = shownPart().times;
    const scale = (this.canvas.clientWidth - GUTTER) / (to - from);
    /** @type {(bin: number) => number} */
    const xOf = (bin) => Math.round(GUTTER + (bin / report.memoryBins - from) * scale);
    const layers = [0, 1].filter((layer) => !state.hide.includes(LAYERS[layer]));
    const colours = LAYERS.map(themeColour);
    this.cells = [];
    for (const band of this.bands) {
      const pixels = this.pixelsOf(band);
      const pitch = pixels.height / band.rows.length;
      band.rows.forEach((row, index) => {
        const y = Math.round(pixels.top + index * pitch);
        const next = Math.round(pixels.top + (index + 1) * pitch);
        const height = Math.max(next - y, LEAST_CELL_HEIGHT);
        for (let at = 1; at < row.length; at += 3) {
          const x = xOf(row[at]);
          const width = Math.max(xOf(row[at] + 1) - x, 1);
          const present = layers.filter((layer) => row[at + 1 + layer]);
          present.forEach((layer, half) => {
            context.fillStyle = colours[layer];
            context.globalAlpha = Math.min(0.7 + Math.log10(row[at + 1 + layer]) / 10, 1);
            context.fillRect(x + (half * width) / 2, y, width / present.length, height);
          });
          if (present.length) {
            this.cells.push({ band, row, at, x, y, width, height });
          }
        }
      });
    }
    context.globalAlpha = 1;
  }

  /**
   * Each band's name, and the addresses of some of its rows.
   * @param {CanvasRenderingContext2D} context
   */
  drawAddressAxis(context) {
    const [ink, faint, line] = ["ink", "faint", "line"].map(themeColour);
    for (const band of this.bands) {
      const pixels = this.pixelsOf(band);
      const top = Math.max(pixels.top, AXIS_HEIGHT);
      const bottom = Math.min(pixels.top + pixels.height, MEMORY_HEIGHT);
      context.fillStyle = line;
      context.fillRect(0, top, bottom > top ? this.canvas.clientWidth : 0, 1);
      const labels = [band.name, band.mapping].map((text) => text.replace(/^\/.*\//, ""));
      [...new Set(labels)].forEach((text, i) => {
        context.fillStyle = i ? faint : ink;
        if (bottom - top >= 12 * (i + 1)) {
          drawLabel(context, text, { x: 0, y: top + 7 + 12 * i }, GUTTER - ADDRESS_WIDTH);
        }
      });
      context.fillStyle = faint;
      context.textAlign = "right";
      let free = top - 0.01;
      band.rows.forEach((row, index) => {
        const y = pixels.top + (index * pixels.height) / band.rows.length;
        if (y >= free && y + 12 <= bottom) {
          context.fillText(addressOf(band, row), GUTTER - 8, y + 7);
          context.fillRect(GUTTER - 6, y, 6, 1);
          free = y + ADDRESS_SPACING;
        }
      });
      context.textAlign = "left";
    }
  }

  draw() {
    const context = canvasStart(this.canvas, MEMORY_HEIGHT);
    const times = timesOfFractions(shownPart().times);
    this.drawCells(context);
    context.clearRect(0, 0, GUTTER, MEMORY_HEIGHT);
    context.clearRect(0, 0, this.canvas.clientWidth, AXIS_HEIGHT);
    drawTimeAxis(context, times);
    this.drawAddressAxis(context);

    LAYERS.forEach((name) => (inputById(`memory-${name}s`).checked = !state.hide.includes(name)));
    byId("memory-reset").hidden = !state.map;
    byId("memory-status").textContent = state.map ? formatSpan(times) : "Drag a rectangle to zoom";
    return context;
  }
}
