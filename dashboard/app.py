"""One rerun of the dashboard: the sidebar, and the page that the address names."""

from functools import partial
from pathlib import Path

import duckdb
import streamlit as st

from ..warehouse import Snapshot
from ..warehouse.errors import LandauditError
from ..warehouse.location import root_at
from ..warehouse.manifest import read_manifest
from ..warehouse.project import load_project
from . import markup
from .canvas import Page
from .contents import PAGES
from .live import LiveCanvas, carried_filters
from .notices import mark_out_of_date
from .pages import sql
from .store import Memory, Store

MENU = [*PAGES[:-1], sql.PAGE, PAGES[-1]]


def show(folder: Path) -> None:
    st.set_page_config(page_icon=markup.asset("icon.svg"), layout="wide", initial_sidebar_state=220)
    st.html(f"<style>{markup.asset('content.css')}{markup.asset('app.css')}</style>")
    try:
        store = _open(folder)
        links = [
            st.Page(
                partial(_draw, page, store), title=page.title, url_path=page.path, default=page is MENU[0]
            )
            for page in MENU
        ]
        current = st.navigation(links, position="hidden")
        st.set_page_config(page_title=f"{current.title} · landaudit")
        carried = carried_filters()
        if (dataset := st.query_params.get("dataset")) in store.project.models:
            carried["version"] = dataset  # Conditionals offers the versions among the satellite products
        with st.sidebar:
            st.html(markup.brand(folder.name))
            with st.container(gap="xxsmall"):
                for page, link in zip(MENU, links, strict=True):
                    st.page_link(link, icon=f":material/{page.icon}:", query_params=carried, width="stretch")
            st.html(markup.note(store.stamp))
        current.run()
    except (LandauditError, duckdb.IOException) as error:
        st.html(markup.banner("bad", "The project cannot be read, so no run can start", str(error)))


def _draw(page: Page, store: Store) -> None:
    st.html(markup.page_heading(page.title, page.purpose, store.project.synthetic))
    canvas = LiveCanvas()
    with store.project.variables_in_force():
        mark_out_of_date(canvas, store, page)
        page.draw(canvas, store)


def _open(folder: Path) -> Store:
    """The latest complete state. Every query of this rerun reads it, whatever a run commits meanwhile."""
    project = load_project(folder)
    root = root_at(project.warehouse_location)
    manifest = read_manifest(root)
    return Store(project, _remembered(f"{root} {manifest.file}", Snapshot(root, manifest)))


@st.cache_resource(max_entries=2, show_spinner=False)
def _remembered(state: str, _snapshot: Snapshot) -> Memory:
    return Memory(_snapshot)
