// Sorts and filters the tables. None scrolls sideways, which would cut numbers and hide names.

const FIRST_ROWS = 20; // About a screenful.
const FIRST_NAMES = 5; // A longer list would crowd out the other rows.
const MORE_ROWS = 500; // Laying out many more at once would hold up the page.
const NARROWEST = 560; // In pixels. Below it, names would be broken into slivers.
const alphabet = new Intl.Collator("en", { numeric: true });
const count = (number) => number.toLocaleString("en");
const someOf = (some, all) => (some < all ? `${count(some)} of ${count(all)}` : count(all));

// Lets a name break after a slash or an underscore, so that it need not break within a number.
function allowBreaks(element) {
  if (element.children.length) return;
  const parts = element.textContent.split(/(?<=[/_])/);
  element.replaceChildren(...parts.flatMap((part, i) => (i ? [document.createElement("wbr"), part] : part)));
}

// A place is one term of the filter, since its number alone would match any other.
const TERMS = /\bGPU \d+\b|\b\d+ threads?\b|\S+/gi;

// A number matches no longer number: 64 is not in 640. The start of a commit's hash is no number.
// A place matches as the page writes it, "GPU 0", and as a case's name does, "device:0".
function pattern(term) {
  const [, gpu, threads] = term.match(/^GPU (\d+)$|^(\d+) threads?$/i) ?? [];
  if (gpu) return new RegExp(`(GPU |device:)${gpu}\\b`);
  if (threads) return new RegExp(`\\b${threads} thread|threads:${threads}\\b`);
  const literal = term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const isHash = /^(?=.*[a-f])[\da-f]{4,}$/.test(term);
  const before = /^\d/.test(term) ? "(?<!\\d|\\d\\.)" : "";
  const after = /\d$/.test(term) && !isHash ? "(?!\\.?\\d)" : "";
  return new RegExp(before + literal + after, "i");
}

// The filter sees a cell's text without its list. Of a measurement it sees only words, such as "tie".
function searchable(cell, numeric) {
  const text = cell.firstChild?.nodeValue ?? "";
  return numeric ? text.replace(/\S*\d\S*(\s+[nµum]?s$)?/g, "") : text;
}

function sorted(rows, column, numeric, direction) {
  const key = ({ element }) => {
    const cell = element.cells[column];
    if (!numeric) return cell.textContent || null;
    return "number" in cell.dataset ? Number(cell.dataset.number) : null;
  };
  const compare = numeric ? (a, b) => a - b : alphabet.compare;
  const keyed = rows.map((row) => ({ row, key: key(row) }));
  // Empty cells go last in both directions.
  const filled = keyed.filter(({ key }) => key !== null);
  const empty = keyed.filter(({ key }) => key === null);
  filled.sort((a, b) => direction * compare(a.key, b.key));
  return [...filled, ...empty].map(({ row }) => row);
}

// Shows the first of a list's names that match, and a button for the others.
function showNames(list, matching, limit = FIRST_NAMES) {
  const shown = matching.slice(0, limit);
  shown.forEach(allowBreaks);
  list.replaceChildren(...shown);
  if (shown.length < matching.length) {
    const more = list.appendChild(document.createElement("button"));
    more.textContent = `and ${count(matching.length - shown.length)} more`;
    more.addEventListener("click", () => showNames(list, matching, Infinity));
  }
}

// Gives a table its sorting, its filter and its button for more rows.
function activate(listing) {
  const table = listing.querySelector("table");
  const filter = listing.querySelector("input");
  const more = listing.querySelector(".more");
  const headings = [...table.tHead.rows[0].cells];
  const isNumeric = headings.map((heading) => heading.classList.contains("number"));
  const countColumn = headings.findIndex((heading) => heading.textContent === "cases");
  let limit = FIRST_ROWS;
  let printing = false;
  let rows = Array.from(table.tBodies[0].rows, (element) => {
    const list = element.querySelector("ul");
    const text = Array.from(element.cells, (cell, i) => searchable(cell, isNumeric[i])).join(" ");
    return { element, list, text, names: list ? [...list.children] : [] };
  });

  function show() {
    const patterns = (filter.value.match(TERMS) ?? []).map(pattern);
    const hasAll = (text) => patterns.every((one) => one.test(text));
    const namesIn = ({ text, names }) => names.filter((name) => hasAll(`${text} ${name.textContent}`));
    const matches = rows.filter((row) => (row.list ? namesIn(row).length : hasAll(row.text)));
    const shown = printing ? matches : matches.slice(0, limit);
    for (const row of shown) {
      if (row.list) {
        const names = namesIn(row);
        showNames(row.list, names, printing ? Infinity : FIRST_NAMES);
        const counter = row.element.cells[countColumn];
        if (counter) counter.textContent = someOf(names.length, row.names.length);
      }
      [...row.element.cells].forEach((cell, column) => {
        cell.dataset.heading = headings[column].textContent;
        if (cell.textContent) allowBreaks(cell);
      });
    }
    table.tBodies[0].replaceChildren(...shown.map(({ element }) => element));
    const hidden = matches.length - shown.length;
    more.hidden = !hidden;
    more.textContent = `Show ${count(Math.min(hidden, MORE_ROWS))} more`;
    const noun = rows.length === 1 ? "row" : "rows";
    listing.querySelector("output").value = `${someOf(matches.length, rows.length)} ${noun}`;
    fit();
  }

  // Chooses the first layout that fits: plain, with the last column under its row, or cards.
  function fit() {
    const roomy = listing.offsetWidth >= NARROWEST;
    for (const layout of ["plain", "folded", "cards"]) {
      listing.className = `listing ${layout}`;
      if (roomy && table.scrollWidth <= listing.offsetWidth) break;
    }
  }

  headings.forEach((heading, column) => {
    const button = Object.assign(document.createElement("button"), { type: "button" });
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const descending = heading.getAttribute("aria-sort") === "ascending";
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
      rows = sorted(rows, column, isNumeric[column], descending ? -1 : 1);
      show();
      // What was sorted for is in the first rows.
      if (table.getBoundingClientRect().top < heading.getBoundingClientRect().top - 2) listing.scrollIntoView();
    });
  });
  more.addEventListener("click", () => {
    limit += MORE_ROWS;
    show();
  });
  filter.addEventListener("input", show);
  // After Back, the browser puts the words into the box again and fires no input event.
  addEventListener("pageshow", () => setTimeout(show));
  addEventListener("resize", fit);
  // Paper has no button for more, so it gets all that matches the filter.
  for (const event of ["beforeprint", "afterprint"]) {
    addEventListener(event, () => {
      printing = event === "beforeprint";
      show();
    });
  }
  table.style.setProperty("--columns", headings.length - 1);
  listing.querySelector(".controls").hidden = false;
  show();
}

document.querySelectorAll(".listing").forEach(activate);
document.querySelectorAll(".heat-map th, figcaption").forEach(allowBreaks);
