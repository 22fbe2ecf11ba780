// Elements, units and canvases. Text from the trace only ever becomes a text node or pixels.
/* exported report, byId, element, tabs, formatDuration, formatSize, formatTime, themeColour,
   canvasStart, drawLabel, drawTimeAxis, pointOf, onHover, onDrag, clamp, GUTTER, AXIS_HEIGHT */
"use strict";

/** The pixels to the left of every chart of time, for its labels. */
const GUTTER = 190;
const AXIS_HEIGHT = 20;
const CHARACTER_WIDTH = 6.7;

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @type {Report} */
const report = JSON.parse(byId("data").textContent || "");

/**
 * @param {string} tag
 * @param {(Node | string)[]} children
 */
function element(tag, ...children) {
  const created = document.createElement(tag);
  created.append(...children);
  return created;
}

/**
 * Adds a button for each title, and chooses the first.
 * @param {HTMLElement} bar
 * @param {string[]} titles
 * @param {(index: number) => void} choose
 */
function tabs(bar, titles, choose) {
  const buttons = titles.map((title) => element("button", title));
  buttons.forEach((button, index) => {
    button.addEventListener("click", () => {
      buttons.forEach((other) => other.setAttribute("aria-pressed", String(other === button)));
      choose(index);
    });
  });
  bar.append(...buttons);
  buttons.slice(0, 1).forEach((first) => first.click());
}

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
  const unit = clamp(Math.floor(Math.log(value || 1) / Math.log(step)), 0, units.length - 1);
  return `${Number((value / step ** unit).toPrecision(3))} ${units[unit]}`;
}

/** @param {number} ns */
function formatDuration(ns) {
  return formatScaled(ns, 1000, ["ns", "\u00b5s", "ms", "s"]);
}

/** @param {number} bytes */
function formatSize(bytes) {
  return formatScaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
}

/**
 * The time at a fraction of the range, as --from and --to take it.
 * @param {number} fraction
 */
function formatTime(fraction) {
  const digits = clamp(Math.ceil(12 - Math.log10(report.duration)), 0, 9);
  return `${((report.offset + fraction * report.duration) / 1e9).toFixed(digits)} s`;
}

/** @param {string} name */
function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * Clears a canvas at this height, and gives a context that counts in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
function canvasStart(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "11px monospace";
  context.textBaseline = "middle";
  return context;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {Point} at
 * @param {number} width
 */
function drawLabel(context, text, at, width) {
  const columns = Math.floor(width / CHARACTER_WIDTH);
  if (columns >= 3) {
    const shown = text.length > columns ? `${text.slice(0, columns - 1)}\u2026` : text;
    context.fillText(shown, at.x, at.y);
  }
}

/**
 * Draws ticks at round times along the top, to the right of the gutter.
 * @param {CanvasRenderingContext2D} context
 * @param {Span} span
 */
function drawTimeAxis(context, span) {
  const width = context.canvas.clientWidth - GUTTER;
  const start = report.offset + span.from * report.duration;
  const length = (span.to - span.from) * report.duration;
  const least = (length * 90) / Math.max(width, 90);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [power, 2 * power, 5 * power].find((size) => size >= least) || 10 * power;
  context.fillStyle = themeColour("faint");
  for (let tick = Math.ceil(start / step); tick * step < start + length; tick++) {
    const x = GUTTER + ((tick * step - start) / length) * width;
    context.fillRect(x, 4, 1, AXIS_HEIGHT - 6);
    context.fillText(`${Number(((tick * step) / 1e9).toPrecision(10))} s`, x + 4, 10);
  }
}

/**
 * @param {HTMLElement} target
 * @param {MouseEvent} event
 * @returns {Point}
 */
function pointOf(target, event) {
  const box = target.getBoundingClientRect();
  return { x: event.clientX - box.left, y: event.clientY - box.top };
}

/**
 * Shows what describe() says of the point under the pointer, unless that is "".
 * @param {HTMLElement} target
 * @param {(point: Point) => string} describe
 */
function onHover(target, describe) {
  const tooltip = byId("tooltip");
  target.addEventListener("pointermove", (event) => {
    tooltip.textContent = describe(pointOf(target, event));
    tooltip.hidden = !tooltip.textContent;
    tooltip.style.left = "0";
    const x = Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 20);
    const y = Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 4);
    tooltip.style.left = `${Math.max(x, 0)}px`;
    tooltip.style.top = `${y}px`;
  });
  target.addEventListener("pointerleave", () => (tooltip.hidden = true));
}

/**
 * Reports the rectangle that is being dragged, by its top left and bottom right corners.
 * @param {HTMLElement} target
 * @param {(low: Point, high: Point, done: boolean) => void} follow
 */
function onDrag(target, follow) {
  /** @type {Point | null} */
  let start = null;
  /**
   * @param {MouseEvent} event
   * @param {boolean} done
   */
  function moved(event, done) {
    if (start) {
      const now = pointOf(target, event);
      const low = { x: Math.min(start.x, now.x), y: Math.min(start.y, now.y) };
      follow(low, { x: Math.max(start.x, now.x), y: Math.max(start.y, now.y) }, done);
      start = done ? null : start;
    }
  }
  target.addEventListener("pointerdown", (event) => {
    start = event.button ? null : pointOf(target, event);
  });
  window.addEventListener("pointermove", (event) => moved(event, false));
  window.addEventListener("pointerup", (event) => moved(event, true));
}
