// Draws a flame graph, with its root on top, and follows the pointer and the keys in it.
/* global report, trace, go, byId, element, classed, themeColour, canvasStart, drawLabel, pointOf,
   onHover, onKeys, placeBoxes */
/* exported FlameGraph */
"use strict";

const FLAME_ROW = 17;
const FULL_COLOUR_PERCENT = 20;
/** @type {Record<string, number>} */
const RUNTIME_HUES = {
  native: 32, kernel: 205, python: 105, jvm: 150, v8: 58, ruby: 350, php: 262, go: 180,
};

/**
 * @param {string} runtime
 * @param {number} shade From 0 to 1, to tell neighbours apart.
 */
function runtimeColour(runtime, shade) {
  const hue = RUNTIME_HUES[runtime];
  return `hsl(${(hue || 0) - 5 + 10 * shade}, ${hue ? 72 : 0}%, ${66 + 12 * shade}%)`;
}

/** @param {Box} box */
function boxColour({ fn, node }) {
  if (report.changes) {
    const [before, after, real] = report.changes[node];
    const strength = Math.sqrt(Math.min(Math.abs(after - before) / FULL_COLOUR_PERCENT, 1));
    return `hsl(${after > before ? 5 : 215}, ${real ? 90 : 0}%, ${86 - real * 22 * strength}%)`;
  }
  return runtimeColour(trace.stacks.functions[fn].runtime, (fn * 0.618) % 1);
}

/**
 * A box and those above it.
 * @param {PlacedBox | null} placed
 */
function functionsUpFrom(placed) {
  const functions = [];
  for (; placed; placed = placed.parent) {
    functions.push(placed.box.fn);
  }
  return functions;
}

class FlameGraph {
  constructor() {
    this.canvas = byId("flame");
    /** @type {PlacedBox[]} */
    this.placed = [];
    /**
     * The box that the keys act on.
     * @type {PlacedBox | undefined}
     */
    this.cursor = undefined;
    this.focusDepth = 0;
    /** @type {boolean[]} */
    this.found = [];
    /** @type {(box: Box) => string} */
    this.describe = () => "";

    onHover(this.canvas, (point) => this.tooltip(this.boxAt(point)));
    this.canvas.addEventListener("click", (event) => {
      this.zoom(this.boxAt(pointOf(this.canvas, event)));
    });
    this.canvas.addEventListener("focus", () => this.point(this.cursor));
    this.canvas.addEventListener("blur", () => this.draw());
    onKeys(this.canvas, {
      ArrowLeft: () => this.step(-1),
      ArrowRight: () => this.step(1),
      ArrowUp: () => this.point(this.placed.find((box) => box === (this.cursor || box).parent)),
      ArrowDown: () => {
        const below = this.placed.filter(({ parent }) => parent === this.cursor);
        this.point(below.sort((a, b) => b.width - a.width)[0]);
      },
      Enter: () => this.zoom(this.cursor),
      Escape: () => go({ zoom: "" }),
    });
  }

  /**
   * @param {Box} root
   * @param {number[]} zoom
   * @param {boolean[]} found By function.
   * @param {(box: Box) => string} describe
   * @returns {PlacedBox} The one that fills the width.
   */
  show(root, zoom, found, describe) {
    const { placed, focus } = placeBoxes(root, zoom, this.canvas.clientWidth);
    Object.assign(this, { placed, found, describe, focusDepth: focus.depth });
    this.point(focus);
    const runtimes = new Set(placed.map(({ box }) => trace.stacks.functions[box.fn].runtime));
    const keys = Object.keys(RUNTIME_HUES).filter((name) => runtimes.has(name)).map((name) => {
      const key = classed("span", "key", name);
      key.style.setProperty("--colour", runtimeColour(name, 0.5));
      return key;
    });
    const ofChange = element("span", "Red grew, blue shrank, grey is within noise");
    byId("flame-keys").replaceChildren(...(report.changes ? [ofChange] : keys));
    return focus;
  }

  /** @param {Point} point */
  boxAt({ x, y }) {
    const depth = Math.floor(y / FLAME_ROW);
    return this.placed.find((box) => box.depth === depth && x >= box.x && x < box.x + box.width);
  }

  /** @param {PlacedBox | undefined} placed */
  tooltip(placed) {
    if (!placed) {
      return "";
    }
    const [own, ...above] = functionsUpFrom(placed).map((fn) => trace.stacks.functions[fn]);
    const path = above.map(({ name }) => `\n  ${name}`).join("");
    return `${this.describe(placed.box)}\n${own.name}  ${own.object}${path}`;
  }

  /** @param {PlacedBox | undefined} placed */
  zoom(placed) {
    if (placed) {
      go({ zoom: functionsUpFrom(placed).reverse().slice(1).join() });
    }
  }

  /** @param {number} direction */
  step(direction) {
    const { cursor, placed } = this;
    const next = cursor && placed[placed.indexOf(cursor) + direction];
    this.point(cursor && next && next.depth === cursor.depth ? next : cursor);
  }

  /** @param {PlacedBox | undefined} placed */
  point(placed) {
    this.cursor = placed || this.cursor;
    byId("flame-cursor").textContent = this.tooltip(this.cursor).split("\n", 2).join(": ");
    this.draw();
  }

  draw() {
    const rows = this.placed.length && this.placed[this.placed.length - 1].depth + 1;
    const context = canvasStart(this.canvas, rows * FLAME_ROW);
    const foundColour = themeColour("found");
    for (const { box, x, depth, width } of this.placed) {
      const y = depth * FLAME_ROW;
      context.globalAlpha = depth < this.focusDepth ? 0.6 : 1;
      context.fillStyle = this.found[box.fn] ? foundColour : boxColour(box);
      context.fillRect(x, y, width > 2 ? width - 1 : width, FLAME_ROW - 1);
      context.fillStyle = "#111";
      const { name } = trace.stacks.functions[box.fn];
      drawLabel(context, name, { x: x + 3, y: y + FLAME_ROW / 2 }, width - 6);
    }
    if (this.cursor && this.canvas.matches(":focus-visible")) {
      const { x, depth, width } = this.cursor;
      context.strokeStyle = themeColour("accent");
      context.lineWidth = 2;
      context.strokeRect(x + 1, depth * FLAME_ROW + 1, width - 2, FLAME_ROW - 2);
    }
  }
}
