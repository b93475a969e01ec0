// Draws each plot when it comes near the screen, shows values under the pointer, and hides series.

const REACH = 40; // In pixels, from the pointer to a mark.
const readout = document.getElementById("readout");

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

async function draw(plot) {
  const spec = JSON.parse(plot.nextElementSibling.textContent);
  const off = plot.parentElement.querySelectorAll(".legend [aria-pressed=false]");
  const hidden = Array.from(off, (button) => button.value);
  spec.data.values = spec.data.values.filter(({ series }) => !hidden.includes(series));
  spec.width = plot.clientWidth;
  plot.view?.finalize();
  // `ast` interprets Vega's expressions, since the page allows no eval.
  const { view } = await vegaEmbed(plot, spec, { renderer: "svg", actions: false, ast: true, tooltip: false });
  plot.view = view;
}

// Shows the nearest mark's value, and every other series' at the same place, so that none is hidden.
function showValues(plot, { clientX, clientY }) {
  const marks = Array.from(plot.querySelectorAll(".points_marks path"), (path) => {
    const { x, y, width, height } = path.getBoundingClientRect();
    const distance = Math.hypot(x + width / 2 - clientX, y + height / 2 - clientY);
    return { path, distance, ...path.__data__.datum };
  });
  const [nearest] = marks.sort((a, b) => a.distance - b.distance);
  hideValues();
  if (!nearest || nearest.distance > REACH) return;

  const keys = [...plot.parentElement.querySelectorAll(".legend button")];
  const together = marks.filter(({ heading }) => heading === nearest.heading);
  const lines = together.sort((a, b) => b.value - a.value).map((mark) => {
    const key = keys.find(({ value }) => value === mark.series).querySelector("svg").cloneNode(true);
    const line = element("p", key, element("span", mark.series), element("b", mark.reading));
    if (mark === nearest) line.className = "nearest";
    if (mark === nearest && mark.spread) line.append(element("small", `spread ${mark.spread}`));
    return line;
  });
  nearest.path.classList.add("pointed");
  readout.replaceChildren(element("h3", nearest.heading), ...lines);
  readout.hidden = false;

  const { clientWidth, clientHeight } = document.documentElement;
  const left = Math.min(clientX + 14, clientWidth - readout.offsetWidth - 8);
  const fitsBelow = clientY + 22 + readout.offsetHeight < clientHeight;
  const top = fitsBelow ? clientY + 18 : clientY - 18 - readout.offsetHeight;
  readout.style.translate = `${Math.max(left, 0)}px ${Math.max(top, 0)}px`;
}

function hideValues() {
  readout.hidden = true;
  document.querySelector(".pointed")?.classList.remove("pointed");
}

const plots = document.querySelectorAll(".plot");
const isStale = (plot) => plot.drawnAt !== plot.clientWidth;
function refresh(plot) {
  if (!isStale(plot)) return;
  plot.drawnAt = plot.clientWidth;
  draw(plot);
}

const nearScreen = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => refresh(entry.target)),
  { rootMargin: "400px" },
);
// Observing a plot anew reports it again, if it is near the screen.
const resized = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    nearScreen.unobserve(target);
    nearScreen.observe(target);
  }
});

for (const plot of plots) {
  resized.observe(plot);
  plot.addEventListener("pointermove", (event) => showValues(plot, event));
  plot.addEventListener("click", (event) => showValues(plot, event));
  plot.addEventListener("pointerleave", hideValues);
  for (const button of plot.parentElement.querySelectorAll(".legend button")) {
    button.addEventListener("click", () => {
      button.ariaPressed = String(button.ariaPressed === "false");
      draw(plot);
    });
  }
}
addEventListener("scroll", hideValues);
addEventListener("pointerdown", hideValues); // A finger leaves no plot as a mouse does.
addEventListener("beforeprint", () => plots.forEach(refresh));
