"""The report: the dashboard's pages in one HTML file that needs no network."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from ..warehouse import Snapshot
from ..warehouse.errors import LandauditError, UsageError
from ..warehouse.export import written_whole
from ..warehouse.project import Project
from . import markup, words
from .canvas import Canvas, Options
from .contents import PAGES
from .figures.style import PLOTLY_CONFIG
from .notices import mark_out_of_date
from .pages import provenance, summary
from .store import Memory, Store

REPORTS_FOLDER = "reports"


class ReportCanvas(Canvas):
    def __init__(self) -> None:
        self.pieces: list[Markup] = []
        self._trail: list[str] = []

    def html(self, content: Markup) -> None:
        self.pieces.append(content)

    def figure(self, figure: go.Figure, click: str | None = None) -> None:
        # With no "<" left in it, nothing in a name can end the script element.
        data = Markup(figure.to_json().replace("<", "\\u003c"))
        block = Markup(
            '<div class="figure" style="height:{}px"><script type="application/json">{}</script></div>'
        )
        self.html(block.format(figure.layout.height, data))

    @contextmanager
    def card(self, title: str, meaning: str = "", *, is_wide: bool = False) -> Iterator[None]:
        with self._within("card wide" if is_wide else "card"):
            self.html(markup.card_heading(title, meaning))
            yield

    def row(self) -> AbstractContextManager[None]:
        return self._within("row")

    def choose(self, key: str, label: str, options: Options, default: str | None = None) -> str:
        chosen = default if default and default in options else next(iter(options))
        self.html(Markup('<span class="choice">{}: <b>{}</b></span>').format(label, options[chosen]))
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
        for place, (value, name) in enumerate(options.items()):
            if place and also_reported is not None and value not in also_reported:
                continue
            self._trail.append(name)
            self.html(Markup("<h3>{}</h3>").format(" · ".join(self._trail)))
            yield value
            self._trail.pop()

    @contextmanager
    def _within(self, kind: str) -> Iterator[None]:
        self.html(Markup('<div class="{}">').format(kind))
        yield
        self.html(Markup("</div>"))


def write_report(
    project: Project,
    snapshot: Snapshot,
    path: Path | None = None,
    *,
    writing_run: int | None = None,
    is_earlier: bool = False,
) -> Path:
    """Write the report of a snapshot, by default into the project's `reports/` folder, and say where.

    `writing_run` is the run that is under way, when `snapshot` is its own writer.
    `is_earlier` says that later runs have replaced the snapshot.
    """
    if path:
        _require_html_name(path)
    store = Store(project, Memory(snapshot), writing_run, is_earlier=is_earlier)
    if (run := store.last_run) is None:
        raise LandauditError("There is nothing to report yet. `landaudit run` makes the results.")
    path = (
        path or project.folder / REPORTS_FOLDER / f"report-{run['started']:%Y-%m-%d}-run-{run['run_id']}.html"
    )
    sections = {}
    for page in [summary.PAGE, *PAGES, provenance.PAGE]:
        canvas = ReportCanvas()
        mark_out_of_date(canvas, store, page)
        with project.variables_in_force():
            page.draw(canvas, store)
        heading = markup.page_heading(page.title, page.purpose, project.synthetic)
        sections[page.title] = markup.join([heading, *canvas.pieces])
    return write_document(path, project.folder.name, store.stamp, sections)


def write_document(path: Path, name: str, stamp: str, sections: Mapping[str, Markup]) -> Path:
    """Write `sections`, by their titles, as one HTML file."""
    _require_html_name(path)
    text = Markup(markup.asset("report.html")).format(
        title=f"{name}: landaudit report",
        icon=quote(markup.asset("icon.svg")),
        style=Markup(markup.asset("content.css") + markup.asset("report.css")),
        brand=markup.brand(name),
        stamp=stamp,
        links=markup.join(Markup('<a href="#{}">{}</a>').format(title.lower(), title) for title in sections),
        sections=markup.join(
            (
                Markup('<section id="{}">{}</section>').format(title.lower(), its)
                for title, its in sections.items()
            ),
            "\n",
        ),
        written=f"Written {words.moment(datetime.now(UTC))} by landaudit {version('landaudit')}",
        plotly=Markup(get_plotlyjs()),
        script=Markup(f"const config = {json.dumps(PLOTLY_CONFIG)};\n{markup.asset('report.js')}"),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_whole(path) as draft:
        draft.write_text(text, encoding="utf-8")
    return path


def _require_html_name(path: Path) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder; name a file, such as {path / 'report.html'}.")
    if path.suffix.lower() in (".html", ".htm"):
        return
    if path.suffix:
        raise UsageError(
            f"The report is an HTML file, so it cannot be named {path.name}. Name it "
            f"{path.with_suffix('.html').name}. For a PDF, open that file in a browser and print it."
        )
    if path.exists():
        raise UsageError(f"{path} exists and is not an HTML file, so it was left as it is.")
