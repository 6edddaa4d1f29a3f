"""What a page draws on. The dashboard and the report each have one, so a page is written once for both."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import plotly.graph_objects as go
import polars as pl
from markupsafe import Markup

from . import markup
from .period import Period
from .store import Store

Options = Mapping[str, str]
"""Each value, as the address spells it, and its label."""


class Canvas(ABC):
    """Plain strings are always shown as text. A filter's `key` is its name in the address."""

    @abstractmethod
    def html(self, content: Markup) -> None: ...

    @abstractmethod
    def figure(self, figure: go.Figure, click: str | None = None) -> None:
        """Draw a figure. A click on a point sets the filter `click` to the point's `customdata`."""

    @abstractmethod
    def card(self, title: str, meaning: str = "", *, is_wide: bool = False) -> AbstractContextManager[None]:
        """A framed group, under a sentence that says what it shows. A wide one takes more of its row."""

    @abstractmethod
    def row(self) -> AbstractContextManager[None]:
        """Put the cards within side by side, where there is room."""

    @abstractmethod
    def choose(self, key: str, label: str, options: Options, default: str | None = None) -> str:
        """One of `options`. The report takes the default, or else the first."""

    @abstractmethod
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
        """The dashboard yields the chosen option, and the report all in turn.

        Given `also_reported`, the report yields only those and the first. Tabs take no users' text.
        """

    def choose_many(self, key: str, label: str, options: Options) -> list[str]:
        """Some of `options`; all of them until the reader picks."""
        return list(options)

    def number(self, key: str, label: str, default: float, step: float) -> float:
        """A number that the reader may type."""
        return default

    def dates(self, key: str, shown: Period) -> None:  # noqa: B027  (a report shows the whole record)
        """Let the reader type the first and last day of the period `key`."""

    def download(self, rows: pl.DataFrame, name: str) -> None:  # noqa: B027  (a report offers none)
        """Offer `rows` as a CSV file."""

    def link(self, text: str, page: str, **filters: str | list[str]) -> Markup:
        """`text`, leading to a page of the dashboard."""
        return Markup.escape(text)

    def action(self, text: str, page: str, **filters: str) -> Markup:
        """A link that says what to do, which a report leaves out."""
        return Markup()

    def hint(self, text: str) -> str:
        """Advice on clicking, which a report leaves out."""
        return ""

    def asked(self, key: str) -> str | None:
        """What the address gives for this filter."""
        return None

    def is_set(self, key: str) -> bool:
        return self.asked(key) is not None

    def substituted(self, label: str, asked: str, shown: str) -> None:
        """Tell the reader that the page does not show what the address asks for."""
        detail = (
            f"The address asks for “{asked[:80]}”, which this page does not offer under “{label}”. "
            f"It shows {shown} instead."
        )
        self.notice(markup.banner("warning", "", detail))

    def notice(self, content: Markup) -> None:
        """Put something where the reader sees it first."""
        self.html(content)

    def carried(self, key: str, label: str, choices: Mapping[str, str], options: Options) -> str | None:
        """The default of the filter `key` that fits the version chosen on another page.

        `choices` gives the option for each version that has one.
        """
        if self.is_set(key) or (version := self.asked("version")) is None:
            return None
        if version not in choices:
            self.substituted(label, version, next(iter(options.values())))
        return choices.get(version)

    def working(self) -> AbstractContextManager[object]:
        """Tell the reader if the block takes long."""
        return nullcontext()

    def note(self, text: str | Markup) -> None:
        self.html(markup.note(text))

    def empty(self, missing: str, command: str = "landaudit run", condition: str = "") -> None:
        """Say what is missing, and which command fills it."""
        self.html(markup.empty(missing, command, condition))


@dataclass(frozen=True)
class Page:
    title: str
    icon: str
    """A name in the Material Symbols font, which Streamlit bundles."""
    purpose: str
    draw: Callable[[Canvas, Store], None]

    @property
    def path(self) -> str:
        return self.title.lower()
