"""One module for each page. A page queries the store, and draws on a canvas."""
