"""The dashboard's canvas. The address is its only state, so any view can be shared."""

import math
import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import date
from itertools import count
from typing import Any
from urllib.parse import urlencode

import plotly.graph_objects as go
import polars as pl
import streamlit as st
from markupsafe import Markup

from ..warehouse.export import to_spreadsheet_csv
from ..warehouse.results import fingerprint
from . import markup
from .canvas import Canvas, Options
from .figures.style import PLOTLY_CONFIG
from .period import Period

_CARRIED = ("target", "version")
"""Filters that follow the reader from page to page."""


class LiveCanvas(Canvas):
    def __init__(self) -> None:
        self._numbers = count()
        self._bar: Any = None
        self._notices = st.container(key="notices")

    def html(self, content: Markup) -> None:
        st.html(str(content))

    def figure(self, figure: go.Figure, click: str | None = None) -> None:
        key = f"figure-{next(self._numbers)}"
        if click is None:
            st.plotly_chart(figure, theme=None, config=PLOTLY_CONFIG, key=key)
            return
        # A chart that outlived its view would still hold its last click, and take a second for an undo.
        key += fingerprint(st.query_params.to_dict())

        def follow() -> None:
            for point in st.session_state[key].selection.points:
                if "customdata" in point:
                    st.query_params[click] = point["customdata"]

        st.plotly_chart(
            figure, theme=None, config=PLOTLY_CONFIG, key=key, on_select=follow, selection_mode="points"
        )

    @contextmanager
    def card(self, title: str, meaning: str = "", *, is_wide: bool = False) -> Iterator[None]:
        outer, number = self._bar, next(self._numbers)
        with st.container(border=True, key=f"card-{'wide-' * is_wide}{number}", gap="xsmall"):
            self._bar = st.container(horizontal=True, key=f"filters-{number}", gap="xsmall")
            self._bar.html(str(markup.card_heading(title, meaning)))
            yield
        self._bar = outer

    @contextmanager
    def row(self) -> Iterator[None]:
        with st.container(horizontal=True, key=f"row-{next(self._numbers)}"):
            yield

    def choose(self, key: str, label: str, options: Options, default: str | None = None) -> str:
        chosen = self._from_address(key, label, options, default)
        bound = _bind(key, chosen, options)
        self._filters().selectbox(label, list(options), format_func=options.__getitem__, width=240, **bound)
        return chosen

    def each(
        self,
        key: str,
        label: str,
        options: Options,
        default: str | None = None,
        *,
        as_tabs: bool = False,
        also_reported: Collection[str] | None = None,
    ) -> Iterator[str]:
        if not as_tabs:
            yield self.choose(key, label, options, default)
            return
        chosen = self._from_address(key, label, options, default)
        bound = _bind(key, chosen, options)
        self._filters().segmented_control(
            label, list(options), format_func=options.__getitem__, required=True, **bound
        )
        yield chosen

    def choose_many(self, key: str, label: str, options: Options) -> list[str]:
        asked = st.query_params.get_all(key)
        chosen = [value for value in options if value in asked]
        if unknown := [value for value in asked if value not in options]:
            self.substituted(label, unknown[0], ", ".join(options[value] for value in chosen) or "all")
        bound = _bind(key, chosen, options)
        self._filters().multiselect(
            label, list(options), format_func=options.__getitem__, placeholder="All", width=320, **bound
        )
        return chosen or list(options)

    def number(self, key: str, label: str, default: float, step: float) -> float:
        value = default
        if asked := self.asked(key):
            if _is_number(asked):
                value = float(asked)
            else:
                self.substituted(label, asked, f"{default:g}")
        st.session_state[key] = value

        def follow() -> None:
            st.query_params[key] = f"{st.session_state[key]:.12g}"

        self._filters().number_input(label, step=step, format="%g", width=200, key=key, on_change=follow)
        return value

    def dates(self, key: str, shown: Period) -> None:
        widgets = {"From": f"{key}-first", "To": f"{key}-last"}

        def follow(changed: str) -> None:
            first, last = (st.session_state[widget] for widget in widgets.values())
            if first and last:
                day = st.session_state[changed]
                st.query_params[key] = (Period(first, last) if first <= last else Period(day, day)).spelt

        limits = min(shown.first, date(1800, 1, 1)), max(shown.last, date(2200, 1, 1))
        for (label, widget), day in zip(widgets.items(), shown, strict=True):
            st.session_state[widget] = day
            self._filters().date_input(
                label,
                min_value=limits[0],
                max_value=limits[1],
                format="YYYY-MM-DD",
                width=130,
                key=widget,
                on_change=follow,
                args=(widget,),
            )

    def download(self, rows: pl.DataFrame, name: str) -> None:
        st.download_button(
            "Download CSV",
            lambda: to_spreadsheet_csv(rows),
            re.sub(r"[^\w.-]+", "_", name) + ".csv",
            "text/csv",
            key=f"download-{next(self._numbers)}",
            on_click="ignore",
            type="tertiary",
            icon=":material/download:",
        )

    def link(self, text: str, page: str, **filters: str | list[str]) -> Markup:
        address = urlencode(carried_filters() | filters, doseq=True)
        return Markup('<a href="./{}?{}">{}</a>').format(page, address, text)

    def action(self, text: str, page: str, **filters: str) -> Markup:
        return Markup('<span class="action">{}</span>').format(self.link(f"{text} →", page, **filters))

    def hint(self, text: str) -> str:
        return text

    def asked(self, key: str) -> str | None:
        return st.query_params.get(key) or None

    def notice(self, content: Markup) -> None:
        self._notices.html(str(content))

    def working(self) -> AbstractContextManager[object]:
        return st.spinner("Working this out from the stored scores…")

    def _filters(self) -> Any:
        """The strip that holds the filters of the page, or of the card that is being drawn."""
        if self._bar is None:
            self._bar = st.container(horizontal=True, key=f"filters-{next(self._numbers)}")
        return self._bar

    def _from_address(self, key: str, label: str, options: Options, default: str | None) -> str:
        asked = self.asked(key)
        chosen = next(value for value in (asked, default, *options) if value is not None and value in options)
        if asked not in (None, chosen):
            self.substituted(label, asked or "", options[chosen])
        return chosen


def carried_filters() -> dict[str, str]:
    return {key: st.query_params[key] for key in _CARRIED if key in st.query_params}


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _bind(key: str, value: Any, options: Options) -> dict[str, Any]:
    """Arguments that make a widget show `value`, and write the reader's choice into the address."""
    widget = f"{key}-{fingerprint(list(options))}"
    st.session_state[widget] = value

    def follow() -> None:
        st.query_params[key] = st.session_state[widget]

    return {"key": widget, "on_change": follow}
