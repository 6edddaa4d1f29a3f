// A report holds many figures, so each is drawn as it nears the screen, and all before printing.
const figures = document.querySelectorAll(".figure");

function draw(element) {
  const source = element.querySelector("script");
  if (!source) return;
  const { data, layout } = JSON.parse(source.textContent);
  source.remove();
  layout.font.size = 12; // system fonts are wider than the dashboard's
  Plotly.newPlot(element, data, layout, config);
}

const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "800px" },
);
figures.forEach((element) => watcher.observe(element));
addEventListener("beforeprint", () => figures.forEach(draw));
