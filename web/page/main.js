// Shows the tabs that the trace has data for, and keeps them in step with the state.
/* global report, trace, loadTrace, state, followState, showChoices, byId, element, classed,
   findingElements, availableMeasures, ProfilePanel, RequestPanel, Timeline, HeapChart, MemoryMap,
   threadTotals, syscallTotals, findTable, showTables, processTable, wholeTraceNote */
"use strict";

/**
 * @typedef {object} Tab
 * @property {string} name
 * @property {string} title
 * @property {string} panel
 * @property {unknown} exists
 * @property {() => void} show Not run again when only the timeline's view has changed.
 * @property {() => void} [draw] Run after every change.
 */

/** @returns {Tab} */
function memoryTab() {
  const [heap, map] = [new HeapChart(), new MemoryMap()];
  byId("heap-part").hidden = !report.heap.length;
  byId("map-part").hidden = !report.memory.length;
  return {
    ...{ name: "memory", title: "Memory", panel: "memory" },
    exists: report.heap.length || report.memory.length || findTable("rss"),
    show() {
      byId("rss").replaceChildren(...processTable("rss"));
      byId("heap-note").replaceChildren(wholeTraceNote("heap --by time"));
      byId("map-note").replaceChildren(wholeTraceNote("memory"));
    },
    draw() {
      return [report.heap.length && heap.draw(), report.memory.length && map.draw()];
    },
  };
}

function availableTabs() {
  const [profile, requests] = [new ProfilePanel(), new RequestPanel()];
  const hasStacks = availableMeasures().length;
  /** @type {(name: string, title: string, exists: unknown, parts: () => Node[]) => Tab} */
  const plain = (name, title, exists, parts) => {
    const show = () => byId("plain-panel").replaceChildren(...parts());
    return { name, title, panel: "plain", exists, show };
  };
  /** @type {Tab[]} */
  const tabs = [
    {
      ...{ name: "flame", title: "Flame graph", panel: "profile", exists: hasStacks },
      show: () => profile.show(true),
    },
    {
      ...{ name: "functions", title: "Functions", panel: "profile" },
      exists: hasStacks && !report.changes,
      show: () => profile.show(false),
    },
    {
      ...{ name: "requests", title: "Requests", panel: "requests", exists: trace.requests.size },
      show: () => requests.show(),
      draw: () => requests.draw(),
    },
    plain("threads", "Threads", trace.states.size, threadTotals),
    plain("syscalls", "Syscalls", trace.syscalls.size, syscallTotals),
    plain("tasks", "Tasks", findTable("tasks"), () => processTable("tasks")),
    memoryTab(),
    {
      ...{ name: "tables", panel: "tables", exists: true, show: showTables },
      title: report.changes ? "Changes" : "Whole trace",
    },
  ];
  return tabs.filter(({ exists }) => exists);
}

function showHeader() {
  document.title = byId("title").textContent = `Tracer report: ${report.title}`;
  byId("story").append(...report.story.map((line) => element("p", line)));
  const ofSides = report.sides.flatMap(({ name, warnings }) => {
    return warnings.map((line) => `${name}: ${line}`);
  });
  for (const line of [...report.warnings, ...ofSides]) {
    byId("warnings").append(classed("p", "warning", line));
  }
  byId("findings").append(...(report.changes ? [] : findingElements()));
}

async function main() {
  await loadTrace();
  showHeader();
  byId("timeline-section").hidden = !trace.threads.length;
  const timeline = trace.threads.length ? new Timeline() : null;
  const tabs = availableTabs();
  let shownFor = "";

  function show() {
    const focused = document.activeElement;
    const tab = tabs.find(({ name }) => name === state.tab) || tabs[0];
    const choice = JSON.stringify([{ ...state, view: "", filter: "" }, byId("title").clientWidth]);
    if (choice !== shownFor) {
      shownFor = choice;
      showChoices("tab", tabs.map(({ name, title }) => [name, title]), tab.name,
        (name) => ({ tab: name }));
      for (const panel of document.querySelectorAll("main > section")) {
        panel.toggleAttribute("hidden", panel.id !== `${tab.panel}-panel`);
      }
      tab.show();
    }
    if (tab.draw) {
      tab.draw();
    }
    if (timeline) {
      timeline.show();
    }
    // Someone at the keyboard should not be sent back to the top when a control is made anew.
    if (focused && !focused.isConnected) {
      (byId(focused.id) || byId(`tab-${tab.name}`)).focus({ preventScroll: true });
    }
  }

  followState(show);
  window.addEventListener("resize", show);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    shownFor = "";
    show();
  });
}

main()
  .catch((error) => {
    byId("warnings").append(classed("p", "warning", `This page could not be shown: ${error}`));
    throw error;
  })
  .finally(() => document.body.removeAttribute("aria-busy"));
