// Sorts the table of runs by the heading that was clicked. Runs without a value go last either way.
const table = document.getElementById("runs");
const words = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading, descending) {
  const key = (row) => row.cells[heading.cellIndex]?.dataset.sort ?? "";
  const rows = [...table.tBodies[0].rows];
  const numeric = rows.every((row) => !Number.isNaN(Number(key(row))));
  rows.sort((first, second) => {
    const [a, b] = [key(first), key(second)];
    if (a === "" || b === "") return (a === "") - (b === "");
    return (numeric ? a - b : words.compare(a, b)) * (descending ? -1 : 1);
  });
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  table.tBodies[0].append(...rows);
  const other = `By ${heading.textContent}, ${descending ? "descending" : "ascending"}`;
  document.getElementById("order").textContent =
    heading.id === "by-verdict" ? (descending ? "Best first" : "Worst first") : other;
}

for (const button of table.tHead.querySelectorAll("button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const order = heading.getAttribute("aria-sort");
    const descending = order ? order === "ascending" : heading.classList.contains("number");
    sortBy(heading, descending);
    // The address keeps the order, since a page from a file is loaded anew after Back.
    location.replace(`#sort-${heading.cellIndex}-${descending ? "down" : "up"}`);
  });
}

function fitTable() {
  const card = table.parentElement,
    overflows = () => table.offsetWidth + 2 * parseFloat(getComputedStyle(card).paddingLeft) > card.clientWidth + 1;
  table.classList.remove("crowded");
  table.classList.toggle("crowded", overflows());
  card.classList.toggle("fits", !overflows());
}
addEventListener("load", fitTable);
addEventListener("resize", fitTable);

const [, column, way] = /^#sort-(\d+)-(up|down)$/.exec(location.hash) ?? [];
if (table.tHead.rows[0].cells[column]) sortBy(table.tHead.rows[0].cells[column], way === "down");
