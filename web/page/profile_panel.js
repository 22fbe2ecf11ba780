// The two tabs about stacks, the flame graph and the functions, and the bar that they share.
/* global report, trace, state, go, link, showChoices, bindField, showField, byId, inputById,
   element, availableMeasures, currentMeasure, searchFunctions, rootBox, FlameGraph,
   functionTable, lineTable, stackTable, formatDuration, formatPercent */
/* exported ProfilePanel */
"use strict";

/**
 * The share of some stacks in the two traces of a diff.
 * @param {number[]} nodes
 */
function describeChange(nodes) {
  const changes = nodes.map((node) => (report.changes || [])[node] || [0, 0, 0]);
  const [before, after] = [0, 1].map((side) => changes.reduce((sum, of) => sum + of[side], 0));
  const noise = nodes.length === 1 && nodes[0] && !changes[0][2] ? " (within noise)" : "";
  return `${before.toFixed(2)}% before, ${after.toFixed(2)}% after${noise}`;
}

class ProfilePanel {
  constructor() {
    this.graph = new FlameGraph();
    bindField("search");
    bindField("match");
    byId("idle").addEventListener("change", () => go({ idle: state.idle ? "" : "1" }));
  }

  /** @param {boolean} asGraph */
  show(asGraph) {
    const measure = currentMeasure();
    const profile = measure.read();
    const found = searchFunctions();
    /** @type {(sum: Sum, nodes: number[]) => string} */
    const describe = (sum, nodes) => report.changes
      ? describeChange(nodes)
      : `${measure.format(sum)}, ${formatPercent(sum.weight, profile.total[0])}`;

    showChoices("measure", availableMeasures().map(({ name, title }) => [name, title]),
      measure.name, (name) => ({ measure: name, zoom: "" }));
    showField("search");
    showField("match");
    inputById("idle").checked = Boolean(state.idle);
    byId("idle-label").hidden = measure.name !== "waits";
    byId("flame-part").hidden = !asGraph;
    byId("profile-source").replaceChildren(measure.note());

    const all = profile.sumOf([0]);
    const nodes = trace.stacks.outermost((fn) => Boolean(found && found[fn]));
    const matched = profile.sumOf(nodes);
    const status = [
      measure.format(all),
      profile.idle && `${formatDuration(profile.idle)} of waiting for work left out`,
      state.search && (found ? `found ${describe(matched, nodes)}` : "not a regular expression"),
    ];
    byId("flame-status").textContent = status.filter(Boolean).join("; ");
    byId("flame-status").dataset.sums = JSON.stringify({ all, matched, idle: profile.idle });

    if (asGraph) {
      this.showGraph(profile, measure, found || [], (box) => describe(box, [box.node]));
    } else {
      const isShown = (/** @type {number} */ fn) => !state.search || Boolean(found && found[fn]);
      byId("profile-table").replaceChildren(functionTable(profile, measure, isShown));
    }
  }

  /**
   * @param {Profile} profile
   * @param {Measure} measure
   * @param {boolean[]} found
   * @param {(box: Box) => string} describe
   */
  showGraph(profile, measure, found, describe) {
    const { functions } = trace.stacks;
    const fn = /^\d+$/.test(state.fn) && functions[+state.fn] ? +state.fn : 0;
    /** @type {[string, string][]} */
    const directions = [["", "Top down"], ["inverted", "Inverted"]];
    if (fn) {
      directions.push(["callers", "Callers"], ["callees", "Callees"]);
    }
    const known = !report.changes && directions.some(([name]) => name === state.direction);
    const direction = known ? state.direction : "";
    showChoices("direction", report.changes ? [] : directions, direction,
      (name) => ({ direction: name, zoom: "" }));

    const zoom = state.zoom ? state.zoom.split(",").map(Number) : [];
    const focus = this.graph.show(rootBox(profile, direction, fn), zoom, found, describe);
    const about = focus.box.fn;
    const actions = [
      focus.parent && link("Zoom out", { zoom: "" }),
      focus.parent && !report.changes &&
        link("Its callers", { direction: "callers", fn: String(about), zoom: "" }),
      focus.parent && !report.changes &&
        link("Its callees", { direction: "callees", fn: String(about), zoom: "" }),
    ];
    byId("flame-actions").replaceChildren(...actions.flatMap((action) => action || []));

    const below = byId("profile-table");
    if (about && !report.changes) {
      const heading = element("h3", `Lines of ${functions[about].name}, under every caller`);
      below.replaceChildren(heading, lineTable(profile, measure, about));
    } else if (measure.name === "waits") {
      below.replaceChildren(stackTable(profile));
    } else {
      below.replaceChildren();
    }
  }
}
