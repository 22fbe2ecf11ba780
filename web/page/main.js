// Shows the parts that the trace has data for.
/* global report, byId, element, tabs, tableElement, FlameGraph, Timeline, HeapChart, MemoryMap */
"use strict";

/** @type {{draw(): unknown}[]} */
const charts = [];

/**
 * @template {{draw(): unknown}} Chart
 * @param {string} name
 * @param {number} hasData
 * @param {() => Chart} create Runs once the section has its width.
 */
function showChart(name, hasData, create) {
  if (!hasData) {
    return null;
  }
  byId(`${name}-section`).hidden = false;
  const chart = create();
  charts.push(chart);
  return chart;
}

function redrawCharts() {
  charts.forEach((chart) => chart.draw());
}

document.title = byId("title").textContent = `Tracer report: ${report.title}`;
byId("story").append(...report.story.map((line) => element("p", line)));
byId("warnings").append(...report.warnings.map((line) => element("p", line)));
for (const table of report.summary) {
  byId("summary").append(element("div", element("h3", table.title), tableElement(table, false)));
}
report.tables.sort((a, b) => a.title.localeCompare(b.title));
tabs(byId("table-tabs"), report.tables.map((table) => table.title), (index) => {
  byId("table").replaceChildren(tableElement(report.tables[index], true));
});

const flameGraph = showChart("flame", report.flames.length, () => new FlameGraph());
showChart(
  "timeline",
  report.threads.length + report.marks.length + report.flames.filter(({ bins }) => bins > 1).length,
  () => new Timeline((span) => flameGraph && flameGraph.show(span))
);
showChart("heap", report.heap.length, () => new HeapChart());
showChart("memory", report.memory.length, () => new MemoryMap());

// The charts' width also changes when the page first needs a scroll bar.
new ResizeObserver(redrawCharts).observe(byId("title"));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawCharts);
