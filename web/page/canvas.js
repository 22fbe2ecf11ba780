// What the charts draw alike.
/* global formatSeconds */
/* exported themeColour, canvasStart, drawLabel, drawTimeAxis, GUTTER, AXIS_HEIGHT */
"use strict";

/** The pixels to the left of every chart of time, for its labels. page.css has it too. */
const GUTTER = 280;
const AXIS_HEIGHT = 20;
const CHARACTER_WIDTH = 6.7;
const TICK_SPACING = 100;

/** @param {string} name */
function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * Clears a canvas at this height, and gives a context that counts in CSS pixels.
 * @param {HTMLElement} target
 * @param {number} height
 */
function canvasStart(target, height) {
  const canvas = /** @type {HTMLCanvasElement} */ (target);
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
function drawTimeAxis(context, { from, to }) {
  const width = context.canvas.clientWidth - GUTTER;
  const least = Math.max(((to - from) * TICK_SPACING) / Math.max(width, TICK_SPACING), 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [power, 2 * power, 5 * power].find((size) => size >= least) || 10 * power;
  context.fillStyle = themeColour("faint");
  for (let tick = Math.ceil(from / step); tick * step < to; tick++) {
    const x = GUTTER + ((tick * step - from) / (to - from)) * width;
    context.fillRect(x, 4, 1, AXIS_HEIGHT - 6);
    context.fillText(`${formatSeconds(tick * step)} s`, x + 4, 10);
  }
}
