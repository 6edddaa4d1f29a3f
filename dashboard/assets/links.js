// Told nothing, Streamlit first looks for its server under the page's own path, and logs two errors.
window.__streamlit = { BACKEND_BASE_URL: new URL(".", location.href).href };

// Go to an address without loading the application again: Streamlit reruns on `popstate`.
function visit(address) {
  history.pushState({}, "", address);
  dispatchEvent(new PopStateEvent("popstate", { state: {} }));
}

addEventListener("click", (event) => {
  const link = event.target.closest?.('.stHtml a[href^="./"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  visit(link.href);
  document.querySelector('[data-testid="stMain"]')?.scrollTo(0, 0);
});

// Streamlit reports no zoom. A figure whose `meta.period` names a filter gets its dates put in the address,
// so that the page draws them again in full detail.
const zoomable = new WeakSet();
addEventListener("pointerover", (event) => {
  const figure = event.target.closest?.(".js-plotly-plot");
  if (!figure?.on || zoomable.has(figure)) return;
  zoomable.add(figure);
  figure.on("plotly_relayout", (change) => {
    const key = figure.layout.meta?.period;
    const ends = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
    if (!key || !(ends[0] || change["xaxis.autorange"])) return;
    const address = new URL(location.href);
    if (ends[0]) address.searchParams.set(key, ends.map((end) => end.slice(0, 10)).join(".."));
    else address.searchParams.delete(key);
    if (address.href !== location.href) visit(address.href);
  });
});

// A click on Download is also what sends an edited query. It is held back until that query has its answer.
let heldBack;
function isAnswered() {
  const answered = document.querySelector("[data-answered]")?.dataset.answered;
  return (
    answered !== undefined &&
    decodeURIComponent(answered).replace(/\r\n?/g, "\n") === document.querySelector(".st-key-query textarea").value &&
    document.querySelector('[data-test-script-state="notRunning"]')
  );
}
addEventListener(
  "click",
  (event) => {
    const buttons = '.st-key-query-actions [data-testid="stDownloadButton"] button';
    const label = event.target.closest?.(buttons)?.textContent;
    if (!label) return;
    clearInterval(heldBack);
    if (isAnswered()) return;
    event.stopPropagation();
    const editor = document.querySelector(".st-key-query textarea");
    const query = editor.value;
    editor.blur();
    heldBack = setInterval(() => {
      const isWanted = document.querySelector(".st-key-query textarea")?.value === query;
      if (isWanted && !isAnswered()) return;
      clearInterval(heldBack);
      if (isWanted) [...document.querySelectorAll(buttons)].find((its) => its.textContent === label)?.click();
    }, 100);
  },
  { capture: true },
);
