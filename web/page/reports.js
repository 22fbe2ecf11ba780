// The tables that `tracectl report` made for the whole trace.
/* global report, trace, state, byId, element, classed, showChoices, selectedThreads, parseSpan,
   commandFor, wholeTraceNote, tableElement */
/* exported findTable, showTables, processTable */
"use strict";

/** @param {string} title */
function findTable(title) {
  return report.tables.find((table) => table.title === title);
}

/**
 * A view's rows for the selected processes.
 * @param {string} view
 */
function processTable(view) {
  const table = findTable(view);
  if (!table) {
    return [];
  }
  const pids = new Set(selectedThreads().map((index) => trace.threads[index].pid));
  const narrowed = state.pid || state.tid;
  const rows = table.rows.filter((_, row) => !narrowed || pids.has((table.pids || [])[row]));
  const count = table.rows.length < table.count ? table.count : rows.length;
  const command = commandFor(view, parseSpan(state.range));
  const note = state.range || state.tid
    ? classed("p", "warning", "This is for whole processes and the whole time. See also ", command)
    : classed("p", "note source", command);
  return [note, tableElement({ ...table, rows, count })];
}

function summaryElement() {
  const cards = report.summary.map((table) => {
    return element("div", element("h3", table.title), tableElement({ ...table, count: 0 }));
  });
  return classed("div", "cards", ...cards);
}

function showTables() {
  const titles = report.tables.map(({ title }) => title);
  const all = report.changes ? titles : ["summary", ...titles.sort()];
  const title = all.includes(state.table) ? state.table : all[0];
  const table = findTable(title);
  showChoices("table", all.map((name) => [name, name]), title, (name) => ({ table: name }));
  byId("whole-table").replaceChildren(
    report.changes ? "" : wholeTraceNote(table ? title : ""),
    table ? tableElement(table) : summaryElement(),
    report.changes ? classed("p", "note", "Changes within noise are left out.") : ""
  );
}
