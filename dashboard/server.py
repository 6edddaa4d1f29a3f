"""Start Streamlit with settings that keep it private and offline."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Route

from .app import MENU, show
from .gate import Gate
from .markup import asset

_SETTINGS = {
    "browser.gatherUsageStats": False,
    "client.disableDataExport": True,  # Streamlit's own CSV would let a spreadsheet run a name as a formula
    "client.showErrorDetails": "type",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "logger.enableRich": False,
    "logger.hideWelcomeMessage": True,
    "logger.level": "warning",
    "server.enableAgentApi": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.maxUploadSize": 1,
    "theme.baseFontSize": 15,
    "theme.baseRadius": "8px",
    "theme.showWidgetBorder": True,
    "theme.light.primaryColor": "#0b6aa2",
    "theme.light.backgroundColor": "#ffffff",
    "theme.light.secondaryBackgroundColor": "#f4f6f8",
    "theme.light.textColor": "#1c2530",
    "theme.dark.primaryColor": "#3a97d4",
    "theme.dark.backgroundColor": "#11161d",
    "theme.dark.secondaryBackgroundColor": "#1a212b",
    "theme.dark.textColor": "#e4e9ef",
}


def serve(folder: Path, host: str, port: int, login: str | None, announce: Callable[[str], None]) -> None:
    """Serve the project until the process is told to stop. `announce` gets the address once it is bound."""

    def page() -> None:
        show(folder)

    @asynccontextmanager
    async def lifespan(_: st.App) -> AsyncIterator[None]:
        announce(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
        yield

    index = _index()

    def front_page(_: Request) -> HTMLResponse:
        return HTMLResponse(index, headers={"Cache-Control": "no-cache"})

    routes = [Route(f"/{path}", front_page) for path in ("", *(its.path for its in MENU))]
    app = st.App(page, lifespan=lifespan, routes=routes, middleware=[Middleware(Gate, login=login)])
    with suppress(KeyboardInterrupt):
        app.run(config={**_SETTINGS, "server.address": host, "server.port": port})


def _index() -> str:
    """Streamlit's page, with our scripts."""
    static, script = Path(st.__file__).with_name("static"), asset("links.js")
    # Overview has no figure, so the browser can load Plotly while it is read, and not after the next click.
    for plotly in static.glob("static/js/PlotlyChart.*.js"):
        script += f'setTimeout(() => import("./static/js/{plotly.name}"), 1500);'
    index = (static / "index.html").read_text(encoding="utf-8")
    return index.replace("</head>", f"<script>{script}</script></head>")
