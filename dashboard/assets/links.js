// Told nothing, Streamlit first looks for its server under the page's own path, and logs two errors.
window.__streamlit = { BACKEND_BASE_URL: new URL(".", location.href).href };

// Follow the pages' own links without loading the application again: Streamlit reruns on `popstate`.
addEventListener("click", (event) => {
  const link = event.target.closest?.('.stHtml a[href^="./"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  history.pushState({}, "", link.href);
  dispatchEvent(new PopStateEvent("popstate", { state: {} }));
  document.querySelector('[data-testid="stMain"]')?.scrollTo(0, 0);
});
