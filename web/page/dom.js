// Elements and input. Text from the trace only ever becomes a text node or pixels.
/* exported byId, inputById, element, classed, pointOf, onHover, onDrag, onKeys */
"use strict";

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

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
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function classed(tag, className, ...children) {
  return Object.assign(element(tag, ...children), { className });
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
    const text = describe(pointOf(target, event));
    const columns = Math.ceil(text.split("\n").length / (innerHeight / 18));
    tooltip.textContent = text;
    tooltip.hidden = !text;
    tooltip.style.left = "0";
    tooltip.style.columnCount = String(columns);
    tooltip.style.maxWidth = `min(${640 * columns}px, 95vw)`;
    const x = Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 20);
    const y = Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 4);
    tooltip.style.left = `${Math.max(x, 0)}px`;
    tooltip.style.top = `${Math.max(y, 0)}px`;
  });
  target.addEventListener("pointerleave", () => (tooltip.hidden = true));
  target.addEventListener("click", () => (tooltip.hidden = true));
}

/**
 * Reports where a drag began and where it is now. The event is a pointerup at its end.
 * @param {HTMLElement} target
 * @param {(start: Point, now: Point, event: PointerEvent) => void} follow
 */
function onDrag(target, follow) {
  /** @type {Point | null} */
  let start = null;
  target.addEventListener("pointerdown", (event) => {
    start = event.button ? null : pointOf(target, event);
  });
  window.addEventListener("pointermove", (event) => {
    if (start) {
      follow(start, pointOf(target, event), event);
    }
  });
  window.addEventListener("pointerup", (event) => {
    if (start) {
      follow(start, pointOf(target, event), event);
    }
    start = null;
  });
  window.addEventListener("pointercancel", () => (start = null));
}

/**
 * @param {HTMLElement} target
 * @param {Record<string, () => void>} actions By the key's name.
 */
function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    if (actions[event.key] && !event.ctrlKey && !event.altKey && !event.metaKey) {
      event.preventDefault();
      actions[event.key]();
    }
  });
}
