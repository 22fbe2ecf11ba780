// Tables that sort by the column whose heading is clicked.
/* global element */
/* exported tableElement */
"use strict";

/** @param {Cell} cell */
function cellElement([text, more]) {
  const cell = element("td", text);
  cell.title = typeof more === "string" ? more.replace(/^ +/gm, "") : text;
  return cell;
}

/**
 * @param {Cell} a
 * @param {Cell} b
 * @param {boolean} numeric
 */
function compareCells(a, b, numeric) {
  return numeric ? Number(a[1] || 0) - Number(b[1] || 0) : a[0].localeCompare(b[0]);
}

/**
 * @param {Table} table
 * @param {boolean} withCount Whether to say so if rows are missing.
 */
function tableElement(table, withCount) {
  const rows = table.rows.map((cells) => ({ cells, tr: element("tr", ...cells.map(cellElement)) }));
  const body = element("tbody", ...rows.map((row) => row.tr));
  const headings = table.columns.map((title) => element("th", element("button", title)));

  headings.forEach((heading, column) => {
    const numeric = rows.some((row) => typeof row.cells[column][1] === "number");
    for (const cell of [heading, ...rows.map((row) => row.tr.children[column])]) {
      cell.classList.toggle("number", numeric);
    }
    heading.addEventListener("click", () => {
      const current = heading.getAttribute("aria-sort");
      const descending = current ? current === "ascending" : numeric;
      const sign = descending ? -1 : 1;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
      rows.sort((a, b) => sign * compareCells(a.cells[column], b.cells[column], numeric));
      body.append(...rows.map((row) => row.tr));
    });
  });

  const notes = [...table.notes];
  if (withCount && rows.length < table.count) {
    const command = `tracectl report ${table.title}`;
    notes.push(`These are the first ${rows.length} of ${table.count} rows of \`${command}\`.`);
  }
  const paragraphs = notes.map((note) => element("p", note));
  paragraphs.forEach((paragraph) => paragraph.classList.add("note"));
  const head = element("thead", element("tr", ...headings));
  return element("div", element("table", head, body), ...paragraphs);
}
