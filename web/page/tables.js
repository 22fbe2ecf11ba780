// Tables that sort by the column whose heading is clicked.
/* global trace, state, go, link, element, classed, onHover, formatCount, formatDuration */
/* exported tableElement, liveTable, countCell, durationCell */
"use strict";

/** More would make every change of the selection slow. */
const LIVE_ROWS = 100;

/**
 * @param {number} count
 * @returns {Cell}
 */
function countCell(count) {
  return [formatCount(count), count];
}

/**
 * @param {number | null} ns
 * @returns {Cell}
 */
function durationCell(ns) {
  return [ns === null ? "-" : formatDuration(ns), ns];
}

/** @param {Cell} cell */
function cellElement([text, value, node, changes]) {
  const cell = element("td", changes ? link(text, changes) : text);
  if (typeof value === "number") {
    cell.dataset.value = String(value);
  }
  if (node) {
    onHover(cell, () => trace.stacks.describe(node));
    const whole = classed("pre", "stack");
    const details = element("details", element("summary", text), whole);
    details.addEventListener("toggle", () => (whole.textContent = trace.stacks.describe(node)));
    cell.replaceChildren(details);
  } else {
    cell.title = text;
  }
  return cell;
}

/**
 * @param {Table} table
 * @param {number} limit The rows to show, after sorting.
 */
function tableElement(table, limit = Infinity) {
  const numeric = table.columns.map((_, i) => {
    return table.rows.some((row) => typeof row[i][1] === "number");
  });
  const [title, sorted, order] = state.sort.split(",");
  const rows = [...table.rows];
  const headings = table.columns.map((name, i) => {
    const button = Object.assign(element("button", name), { id: `sort-${table.title}-${i}` });
    const heading = classed("th", numeric[i] ? "number" : "", button);
    const isSorted = title === table.title && sorted === String(i);
    const descending = isSorted ? order !== "down" : numeric[i];
    button.addEventListener("click", () => {
      go({ sort: `${table.title},${i},${descending ? "down" : "up"}` });
    });
    if (isSorted) {
      const sign = order === "down" ? -1 : 1;
      heading.setAttribute("aria-sort", sign < 0 ? "descending" : "ascending");
      rows.sort(({ [i]: a }, { [i]: b }) => {
        return sign * (numeric[i] ? (a[1] || 0) - (b[1] || 0) : a[0].localeCompare(b[0]));
      });
    }
    return heading;
  });
  const body = rows.slice(0, limit).map((row) => {
    const cells = row.map(cellElement);
    cells.forEach((cell, i) => cell.classList.toggle("number", numeric[i]));
    return element("tr", ...cells);
  });
  const notes = [...table.notes];
  if (body.length < table.count) {
    notes.push(`These are ${formatCount(body.length)} of ${formatCount(table.count)} rows.`);
  }
  return classed(
    "div",
    "table",
    element("table", element("thead", element("tr", ...headings)), element("tbody", ...body)),
    ...notes.map((note) => classed("p", "note", note))
  );
}

/**
 * A table that the page has worked out for the selection.
 * @param {string} title
 * @param {string[]} columns
 * @param {Cell[][]} rows
 * @param {number} by The column whose largest values come first.
 */
function liveTable(title, columns, rows, by) {
  rows.sort((a, b) => (b[by][1] || 0) - (a[by][1] || 0));
  const notes = rows.length ? [] : ["There is nothing in the selection."];
  return tableElement({ title, columns, rows, notes, count: rows.length }, LIVE_ROWS);
}
