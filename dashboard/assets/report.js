// A report holds many figures, so each is drawn as it nears the screen, and all before printing.
const figures = [...document.querySelectorAll(".figure")];
const sources = new Map(figures.map((element) => [element, element.firstElementChild.textContent]));
const PRINTED_SCALE = 0.75;
const AXES = 100; // pixels of a figure's height that its labels need at any scale
const PRINTED_HEIGHT = 930; // pixels: Letter, the shorter paper, less its margins and a little to spare
let isPrinting = false;

function draw(element) {
  const { data, layout } = JSON.parse(sources.get(element));
  layout.font.size = isPrinting ? 9.5 : 12; // system fonts are wider than the dashboard's
  if (isPrinting) {
    layout.height = Math.min(Math.round(AXES + PRINTED_SCALE * (layout.height - AXES)), PRINTED_HEIGHT - 120);
    layout.width = element.clientWidth;
    for (const part of [layout.xaxis, layout.yaxis, ...data.map((its) => (its.marker ?? its).colorbar)]) {
      if (part?.title?.font) part.title.font.size = 10;
    }
  }
  element.style.height = `${layout.height}px`;
  Plotly.newPlot(element, data, layout, { ...config, staticPlot: isPrinting, responsive: !isPrinting });
}

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting && !isPrinting)) {
      watcher.unobserve(target);
      draw(target);
    }
  },
  { rootMargin: "800px" },
);
figures.forEach((element) => watcher.observe(element));

// A browser lays out the paper only after this event, when a figure can no longer be drawn again.
// So the class `printing` gives the page the paper's width beforehand.
let folded = [];
addEventListener("beforeprint", () => {
  if (isPrinting) return;
  isPrinting = true;
  document.documentElement.classList.add("printing");
  folded = [...document.querySelectorAll("details:not([open])")];
  folded.forEach((details) => (details.open = true));
  figures.forEach((element) => Plotly.purge(element));
  for (const frame of document.querySelectorAll(".table")) {
    shrink(frame.firstElementChild, frame.clientWidth / frame.scrollWidth);
  }
  const summary = document.getElementById("summary");
  if (summary) shrink(summary, (PRINTED_HEIGHT - summary.offsetTop) / summary.offsetHeight);
  figures.forEach(draw);
});

addEventListener("afterprint", () => {
  isPrinting = false;
  document.documentElement.classList.remove("printing");
  folded.forEach((details) => (details.open = false));
  document.querySelectorAll("table, #summary").forEach((element) => (element.style.zoom = ""));
  setTimeout(restoreFigures); // Plotly may still be finishing the printed ones
});

function restoreFigures() {
  for (const element of isPrinting ? [] : figures) {
    Plotly.purge(element);
    element.style.height = `${JSON.parse(sources.get(element)).layout.height}px`;
    watcher.unobserve(element);
    watcher.observe(element);
  }
}

function shrink(element, factor) {
  if (factor < 1) element.style.zoom = 0.98 * factor;
}
