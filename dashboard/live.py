"""The dashboard's canvas. The address is its only state, so any view can be shared."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from typing import Any
from urllib.parse import urlencode

import numpy as np
import plotly.graph_objects as go
import polars as pl
import streamlit as st
from markupsafe import Markup

from ..warehouse.export import to_csv
from ..warehouse.results import fingerprint
from . import markup
from .canvas import Canvas, Options
from .figures.style import PLOTLY_CONFIG
from .store import named


class LiveCanvas(Canvas):
    def __init__(self) -> None:
        self._numbers = count()
        self._bar: Any = None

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
        chosen = _from_address(key, options, default)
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
        chosen = _from_address(key, options, default)
        bound = _bind(key, chosen, options)
        self._filters().segmented_control(
            label, list(options), format_func=options.__getitem__, required=True, **bound
        )
        yield chosen

    def choose_many(self, key: str, label: str, options: Options) -> list[str]:
        chosen = [value for value in options if value in st.query_params.get_all(key)]
        bound = _bind(key, chosen, options)
        self._filters().multiselect(
            label, list(options), format_func=options.__getitem__, placeholder="All", width=320, **bound
        )
        return chosen or list(options)

    def slide(self, key: str, label: str, values: Sequence[float], default: float) -> float:
        digits = max(math.ceil(-math.log10(np.diff(values).min())), 0)  # enough to tell neighbours apart
        spelt = {f"{value:z.{digits}f}": value for value in values}
        options = named(spelt)
        chosen = _from_address(key, options, f"{default:z.{digits}f}")
        st.select_slider(label, list(options), **_bind(key, chosen, options))
        return spelt[chosen]

    def download(self, rows: pl.DataFrame, name: str) -> None:
        st.download_button(
            "Download CSV",
            lambda: to_csv(rows),
            re.sub(r"[^\w.-]+", "_", name) + ".csv",
            "text/csv",
            key=f"download-{next(self._numbers)}",
            on_click="ignore",
            type="tertiary",
            icon=":material/download:",
        )

    def link(self, text: str, page: str, **filters: str) -> Markup:
        return Markup('<a href="./{}?{}">{}</a>').format(page, urlencode(filters), text)

    def action(self, text: str, page: str, **filters: str) -> Markup:
        return Markup('<span class="action">{}</span>').format(self.link(f"{text} →", page, **filters))

    def hint(self, text: str) -> str:
        return text

    def is_set(self, key: str) -> bool:
        return key in st.query_params

    def working(self) -> AbstractContextManager[object]:
        return st.spinner("Working this out from the stored scores…")

    def _filters(self) -> Any:
        """The strip that holds the filters of the page, or of the card that is being drawn."""
        if self._bar is None:
            self._bar = st.container(horizontal=True, key=f"filters-{next(self._numbers)}")
        return self._bar


def _from_address(key: str, options: Options, default: str | None) -> str:
    candidates = (st.query_params.get(key), default, *options)
    return next(value for value in candidates if value is not None and value in options)


def _bind(key: str, value: Any, options: Options) -> dict[str, Any]:
    """Arguments that make a widget show `value`, and write the reader's choice into the address."""
    widget = f"{key}-{fingerprint(list(options))}"
    st.session_state[widget] = value

    def follow() -> None:
        st.query_params[key] = st.session_state[widget]

    return {"key": widget, "on_change": follow}
