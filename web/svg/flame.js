// Zoom and search in the flame graph that cli/print/flame.c draws.
"use strict";

const GRAPH_WIDTH = 1200;
const CHARACTER_WIDTH = 6.7;
const TEXT_MARGIN = 3;
const ROUNDING = 0.002;

const searchButton = /** @type {Element} */ (document.getElementById("search"));

const boxes = Array.from(document.querySelectorAll("g"), (group) => {
  const [title, rect, text] = Array.from(group.children);
  return {
    group,
    rect,
    text,
    name: (title.textContent || "").split("\n")[0],
    x: Number(rect.getAttribute("x")),
    y: Number(rect.getAttribute("y")),
    width: Number(rect.getAttribute("width")),
  };
});

/** @param {typeof boxes[0]} focus */
function zoomTo(focus) {
  const scale = GRAPH_WIDTH / focus.width;
  for (const box of boxes) {
    const left = Math.max(box.x, focus.x);
    const right = Math.min(box.x + box.width, focus.x + focus.width);
    const x = (left - focus.x) * scale;
    const width = Math.max(right - left, 0) * scale;
    const columns = Math.floor((width - 2 * TEXT_MARGIN) / CHARACTER_WIDTH);
    box.group.style.display = right - left > ROUNDING ? "" : "none";
    box.group.style.opacity = box.y > focus.y ? "0.5" : "";
    box.rect.setAttribute("x", String(x));
    box.rect.setAttribute("width", String(width));
    box.text.setAttribute("x", String(x + TEXT_MARGIN));
    const fitted = box.name.length > columns ? `${box.name.slice(0, columns - 3)}...` : box.name;
    box.text.textContent = columns < 4 ? "" : fitted;
  }
}

/** @param {string} word */
function search(word) {
  let covered = 0;
  let coveredUntil = 0;
  // Boxes come depth first, so one that starts before coveredUntil is inside a match.
  for (const box of boxes) {
    const found = word !== "" && box.name.toLowerCase().includes(word.toLowerCase());
    box.group.classList.toggle("found", found);
    if (found && box.x >= coveredUntil - ROUNDING) {
      covered += box.width;
      coveredUntil = box.x + box.width;
    }
  }
  const share = ((100 * covered) / GRAPH_WIDTH).toFixed(1);
  searchButton.textContent = word ? `${word}: ${share}%` : "Search";
}

for (const box of boxes) {
  box.group.addEventListener("click", () => zoomTo(box));
}
searchButton.addEventListener("click", () => search(window.prompt("Function name") || ""));
search("");
