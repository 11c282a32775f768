// Sorts and filters the table of units and targets. It only moves and hides the rows that the page already has.
"use strict";
const body = document.querySelector("#steps tbody");
const rows = Array.from(body.rows, (row) => ({ row, text: Array.from(row.cells, (cell) => cell.textContent).join("\n").toLowerCase() }));
const [words, outcome, count] = ["words", "outcome", "count"].map((id) => document.getElementById(id));

function filter() {
  const wanted = words.value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const { row, text } of rows) {
    row.hidden = !(wanted.every((word) => text.includes(word)) && ["", row.dataset.outcome].includes(outcome.value));
    shown += !row.hidden;
  }
  count.value = `${shown} of ${rows.length}`;
}

function sortBy(heading) {
  const isNumber = heading.classList.contains("number");
  // The first click on a column of times puts the largest first.
  const isAscending = heading.ariaSort ? heading.ariaSort === "descending" : !isNumber;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = isAscending ? "ascending" : "descending";
  const compare = isNumber ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  const keyOf = (cell) => (isNumber ? Number(cell.dataset.number) : cell.textContent);
  const keyed = rows.map(({ row }) => ({ row, key: keyOf(row.cells[heading.cellIndex]) }));
  keyed.sort((a, b) => (isAscending ? 1 : -1) * compare(a.key, b.key));
  body.replaceChildren();
  for (const { row } of keyed) body.append(row);
}

words.addEventListener("input", filter);
outcome.addEventListener("change", filter);
for (const heading of document.querySelectorAll("#steps th")) heading.addEventListener("click", () => sortBy(heading));
// A bar of the timeline links to its row, which a filter may have hidden.
document.getElementById("timeline").addEventListener("click", (event) => {
  if (event.target.closest(".bar")) {
    words.value = outcome.value = "";
    filter();
  }
});
filter();
