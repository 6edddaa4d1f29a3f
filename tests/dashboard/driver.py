"""Start the dashboard as a user would, and drive it in Chromium. The benchmark uses this too."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
from playwright.sync_api import sync_playwright

PAGES = [
    *("Overview", "Patterns", "Trends", "Uncertainty", "Compare", "Drought", "Stations"),
    *("Sensitivity", "Conditionals", "SQL", "Operations"),
]
PATIENCE_MS = 120_000

DRAWN = """([title, text]) =>
    document.querySelector('.page-heading h1')?.textContent === title
    && document.querySelector('[data-testid=stMain]').textContent.includes(text)
    && document.querySelector('[data-test-script-state=notRunning]')
    && !document.querySelector('[data-stale=true], [data-testid=stSkeleton]')
    && [...document.querySelectorAll('[data-testid=stPlotlyChart]')].every(c => c.querySelector('.xtick'))"""


def chromium_path():
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=["--disable-gpu"])
        yield browser
        browser.close()


@contextmanager
def serving(folder, **environment):
    """The address of a dashboard on a free port of loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "landaudit.cli", "dashboard", "--project", folder, "--port", str(port)]
    inherited = {name: value for name, value in os.environ.items() if name != "LANDAUDIT_DASHBOARD_LOGIN"}
    server = subprocess.Popen(command, env=inherited | environment, stdout=subprocess.DEVNULL)
    address, deadline = f"http://127.0.0.1:{port}", time.monotonic() + PATIENCE_MS / 1000
    try:
        while not _is_up(address):
            assert server.poll() is None and time.monotonic() < deadline, "the dashboard did not start"
            time.sleep(0.2)
        yield address
    finally:
        server.terminate()
        try:
            server.wait(30)
        finally:
            server.kill()


def _is_up(address):
    try:
        return httpx.get(f"{address}/_stcore/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


def await_page(page, title, text=""):
    """Wait until the page has run to its end, holds `text`, and has drawn every figure."""
    page.wait_for_function(DRAWN, arg=[title, text], timeout=PATIENCE_MS, polling=20)


def click_point(page, point):
    """Plotly takes a click for the point whose label shows, and a figure that is being redrawn shows none."""
    for _ in range(PATIENCE_MS // 500):
        page.mouse.move(0, 0)
        point.hover(force=True)
        page.wait_for_timeout(500)
        if page.locator(".hoverlayer .hovertext, .hoverlayer .legend").count():
            break
    page.mouse.down()
    page.mouse.up()


def open_page(page, title):
    page.get_by_test_id("stSidebar").get_by_role("link", name=title).click()
    await_page(page, title)
