"use strict";

// Laying out a table is slow, so only its first rows are in the page until the rest are asked for.
const FIRST_ROWS = 500;
const alphabet = new Intl.Collator("en", { numeric: true });

function sortKey(cell, numeric) {
  if (!numeric) return cell.textContent || null;
  return "number" in cell.dataset ? Number(cell.dataset.number) : null;
}

function sorted(rows, column, numeric, direction) {
  const compare = numeric ? (a, b) => a - b : alphabet.compare;
  const keyed = rows.map((row) => ({ row, key: sortKey(row.element.cells[column], numeric) }));
  // Empty cells go last in both directions.
  const filled = keyed.filter(({ key }) => key !== null);
  const empty = keyed.filter(({ key }) => key === null);
  filled.sort((a, b) => direction * compare(a.key, b.key));
  return [...filled, ...empty].map(({ row }) => row);
}

function enliven(listing) {
  const body = listing.querySelector("tbody");
  const filter = listing.querySelector("input");
  const showAll = listing.querySelector(".all");
  const headings = listing.querySelectorAll("th");
  let limit = FIRST_ROWS;
  let rows = Array.from(body.rows, (element) => ({
    element,
    text: Array.from(element.cells, (cell) => cell.textContent).join(" ").toLowerCase(),
  }));

  function show() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const matches = rows.filter(({ text }) => words.every((word) => text.includes(word)));
    const shown = matches.slice(0, limit);
    body.replaceChildren();
    for (const { element } of shown) body.append(element);
    showAll.hidden = shown.length === matches.length;
    const first = showAll.hidden ? "" : `The first ${shown.length} of `;
    const matching = matches.length < rows.length ? `${matches.length} matches in ` : "";
    listing.querySelector("output").value = `${first}${matching}${rows.length} rows`;
  }

  headings.forEach((heading, column) => {
    heading.querySelector("button").addEventListener("click", () => {
      const descending = heading.getAttribute("aria-sort") === "ascending";
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
      rows = sorted(rows, column, heading.classList.contains("number"), descending ? -1 : 1);
      show();
    });
  });
  filter.addEventListener("input", show);
  showAll.addEventListener("click", () => {
    limit = Infinity;
    show();
  });
  listing.querySelector(".controls").hidden = false;
  show();
}

document.querySelectorAll(".listing").forEach(enliven);
