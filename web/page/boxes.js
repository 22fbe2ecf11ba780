// The boxes of a flame graph, towards callees or towards callers, and where they go.
/* global trace */
/* exported rootBox, placeBoxes */
"use strict";

const LEAST_BOX_WIDTH = 0.5;
/** Browsers refuse much higher canvases; zooming in shows the deeper rows. */
const MOST_ROWS = 400;
const CALLERS_SHOWN = 40;

/**
 * @template Item
 * @param {Map<number, Item[]>} groups
 * @param {number} fn
 * @param {Item} item
 */
function addToGroup(groups, fn, item) {
  const group = groups.get(fn) || [];
  group.push(item);
  groups.set(fn, group);
}

/**
 * @param {Profile} profile
 * @param {number} fn
 * @param {number[]} nodes
 * @returns {Box}
 */
function calleeBox(profile, fn, nodes) {
  const { stacks } = trace;
  function children() {
    /** @type {Map<number, number[]>} */
    const groups = new Map();
    for (const node of nodes) {
      stacks.callees(node, (callee) => {
        if (profile.total[callee]) {
          addToGroup(groups, stacks.fn[callee], callee);
        }
      });
    }
    const nameOf = (/** @type {Box} */ box) => stacks.functions[box.fn].name;
    return [...groups]
      .map(([callee, group]) => calleeBox(profile, callee, group))
      .sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1));
  }
  return { fn, node: nodes[0], ...profile.sumOf(nodes), children };
}

/**
 * @param {number} fn
 * @param {(Sum & {next: number})[]} climbers Stacks, each with the node that it goes on to.
 * @returns {Box}
 */
function callerBox(fn, climbers) {
  const { stacks } = trace;
  function children() {
    /** @type {Map<number, typeof climbers>} */
    const groups = new Map();
    for (const { next, weight, count } of climbers) {
      if (next && weight) {
        addToGroup(groups, stacks.fn[next], { next: stacks.parent[next], weight, count });
      }
    }
    return [...groups]
      .map(([caller, group]) => callerBox(caller, group))
      .sort((a, b) => b.weight - a.weight);
  }
  const weight = climbers.reduce((sum, climber) => sum + climber.weight, 0);
  const count = climbers.reduce((sum, climber) => sum + climber.count, 0);
  return { fn, node: 0, weight, count, children };
}

/**
 * @param {Profile} profile
 * @param {string} direction
 * @param {number} fn For "callers" and "callees".
 */
function rootBox(profile, direction, fn) {
  const { stacks } = trace;
  if (direction === "inverted") {
    /** @type {Parameters<typeof callerBox>[1]} */
    const leaves = [];
    profile.self.forEach((weight, next) => {
      if (weight) {
        leaves.push({ next, weight, count: profile.selfCount[next] });
      }
    });
    return callerBox(0, leaves);
  }
  if (!direction) {
    return calleeBox(profile, 0, [0]);
  }
  const nodes = stacks.outermost((candidate) => candidate === fn);
  return direction === "callees"
    ? calleeBox(profile, fn, nodes)
    : callerBox(fn, nodes.map((node) => ({ next: stacks.parent[node], ...profile.sumOf([node]) })));
}

/**
 * Row by row, the boxes that are wide enough to see.
 * @param {Box} root
 * @param {number[]} zoom The functions that lead to the box that fills the width.
 * @param {number} width
 */
function placeBoxes(root, zoom, width) {
  /** @type {PlacedBox} */
  let focus = { box: root, parent: null, x: 0, width, depth: 0 };
  const above = [];
  for (const fn of zoom) {
    const box = focus.box.children().find((child) => child.fn === fn);
    if (!box) {
      break;
    }
    above.push(focus);
    focus = { box, parent: focus, x: 0, width, depth: 0 };
  }
  const placed = [...above.slice(-CALLERS_SHOWN), focus];
  placed.forEach((box, depth) => (box.depth = depth));
  const scale = width / (focus.box.weight || 1);
  for (let i = focus.depth; i < placed.length && placed[i].depth < MOST_ROWS; i++) {
    const parent = placed[i];
    let x = parent.x;
    for (const box of parent.box.children()) {
      if (box.weight * scale >= LEAST_BOX_WIDTH) {
        placed.push({ box, parent, x, width: box.weight * scale, depth: parent.depth + 1 });
      }
      x += box.weight * scale;
    }
  }
  return { placed, focus };
}
