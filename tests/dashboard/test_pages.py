"""What the pages hold, without a browser."""

import html
import json
import re
import shutil
import subprocess
import sys
from urllib.parse import parse_qs, urlencode

import polars as pl
import pytest
from markupsafe import Markup
from projects import landaudit, run_stages

from landaudit.dashboard.contents import PAGES
from landaudit.dashboard.notices import mark_out_of_date
from landaudit.dashboard.pages.hotspots import draw_hotspots
from landaudit.dashboard.pages.sql import EXAMPLES
from landaudit.dashboard.report import ReportCanvas, write_report
from landaudit.dashboard.store import Memory, Store
from landaudit.flows.run import execute
from landaudit.tasks.demo import write_demo
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import LandauditError, UsageError
from landaudit.warehouse.tables.bookkeeping import CURRENT_RESULTS

from .awkward import BOTH, MARKDOWN, SCRIPT, SITE

BY_TITLE = {page.title: page for page in PAGES}
SOIL = "soil_moisture_10cm"


class View(ReportCanvas):
    """A page as the dashboard would show it at an address."""

    def __init__(self, store, title, **filters):
        super().__init__()
        self.filters, self.offered, self.labels, self.figures = filters, {}, {}, []
        mark_out_of_date(self, store, BY_TITLE[title])
        BY_TITLE[title].draw(self, store)
        self.source = "".join(self.pieces)
        self.text = html.unescape(re.sub("<[^>]*>", " ", self.source))

    def choose(self, key, label, options, default=None):
        self.offered[key], self.labels[key] = list(options), list(options.values())
        return next(value for value in (self.filters.get(key), default, *options) if value in options)

    def each(self, key, label, options, default=None, **_):
        yield self.choose(key, label, options, default)

    def choose_many(self, key, label, options):
        return [value for value in options if value in self.filters.get(key, options)]

    def number(self, key, label, default, step):
        return float(self.filters.get(key, default))

    def figure(self, figure, click=None):
        self.figures.append(figure)

    def link(self, text, page, **filters):
        return Markup('<a href="{}?{}">{}</a>').format(page, urlencode(filters, doseq=True), text)

    action = link

    def asked(self, key):
        return self.filters.get(key)

    def links(self, page):
        queries = (parse_qs(html.unescape(its)) for its in re.findall(rf'"{page}\?(.*?)"', self.source))
        return [{key: its if key == "versions" else its[0] for key, its in q.items()} for q in queries]

    def traces(self, name):
        return [trace for figure in self.figures for trace in figure.data if trace.name == name]


def store_of(folder):
    warehouse = Warehouse(folder)
    return Store(warehouse.project, Memory(warehouse.snapshot()))


@pytest.fixture(scope="module")
def demo(demo_project):
    return store_of(demo_project)


@pytest.fixture(scope="module")
def awkward(awkward_project):
    return store_of(awkward_project)


def test_the_overview_finds_what_the_demo_planted(demo):
    text = View(demo, "Overview").text
    assert "Needs attention" in text and "5 versions are worse than baseline" in text
    assert re.search(r"improved\s[^▼]*better than baseline for", text)
    assert re.search(r"worse-parameters\s+▼ Worse[^▼]*The cause is the parameters", text)


def test_the_worst_month_of_a_late_fault_comes_after_its_onset(demo):
    days = demo.sql("select min(time), max(time) from pairs").row(0)
    onset = days[0] + 0.64 * (days[1] - days[0])  # the twin plants it two thirds of the way through
    links = View(demo, "Compare", version="degrades", target=SOIL).links("stations")
    assert links and all(link["period"] >= f"{onset:%Y-%m}" for link in links)
    station = View(demo, "Stations", **links[0])
    assert any(time.startswith(links[0]["period"]) for time in station.traces("degrades")[0].x)
    assert station.traces("baseline") and station.traces("Observed")


@pytest.mark.parametrize(("score", "sign"), [("rmse", "+"), ("reference_nats", "−")])
def test_a_loss_is_also_traced_against_a_versions_own_history(demo, score, sign):
    onset = demo.sql("select min(onset) from skill_losses where model = 'degrades'").item()
    canvas = ReportCanvas()
    draw_hotspots(canvas, demo, "degrades", None, SOIL, score, since=onset)
    assert re.findall(r">([+−])\d", "".join(canvas.pieces)) == [sign] * 12


def test_figures_hold_what_sql_holds(demo, demo_project):
    stored = Warehouse(demo_project).sql("from efficiencies where target = ? and method = 'held-out'", [SOIL])
    view = View(demo, "Uncertainty", target=SOIL)
    (bars,) = view.traces("Forcing share")
    drawn = dict(zip(view.figures[0].layout.yaxis.ticktext, bars.x, strict=True))
    assert drawn == dict(stored["model", "forcing_share"].rows())
    assert sorted(bars.error_x.arrayminus) == sorted(stored["forcing_share"] - stored["forcing_share_low"])
    assert not any(bars.error_x.array)  # a held-out share has a measured bound on one side only
    densities = View(demo, "Uncertainty", target=SOIL, view="benchmarks").figures[:3]
    n = stored.filter(model="baseline")["n"].item()
    assert [figure.data[0].customdata.sum() for figure in densities] == pytest.approx([n] * 3, rel=0.002)


def test_a_station_shows_the_values_of_its_file_on_their_days(awkward, awkward_project):
    given = pl.read_parquet(awkward_project / "observations.parquet").filter(site=SITE)
    given = given.filter(pl.col("date").dt.year() == 2023).drop_nulls(SOIL)
    view = View(awkward, "Stations", site=SITE, period="2023")
    (observed,) = view.traces("Observed")
    drawn = {time[:10]: value for time, value in zip(observed.x, observed.y, strict=True) if value == value}
    usable = given.filter(pl.col(SOIL) < 1)
    assert drawn == pytest.approx({str(day): value for day, value in usable["date", SOIL].rows()})
    assert len(view.traces(f"Flagged ({len(given) - len(usable)})")[0].x) > 0


def test_a_version_keeps_its_colour(demo):
    views = (View(demo, title, version="improved") for title in ("Trends", "Stations"))
    (colour,) = {trace.line.color for view in views for trace in view.traces("improved")}
    assert re.search(rf'background:{colour}"></i>improved', View(demo, "Overview").source)
    shares = View(demo, "Uncertainty").figures[0]
    assert shares.data[0].marker.color[shares.layout.yaxis.ticktext.index("improved")] == colour


def test_any_two_versions_are_compared_and_a_large_pair_is_broken_down_on_request(demo, monkeypatch):
    pair = {"against": "improved", "version": "baseline"}
    view = View(demo, "Compare", **pair)
    assert "baseline is worse than improved. The cause is the structure." in view.text
    assert "By season" in view.text
    monkeypatch.setattr("landaudit.dashboard.pages.compare._QUICKLY_READ", 0)
    view = View(demo, "Compare", **pair)
    assert view.links("stations") and "By season" not in view.text
    assert "By season" in View(demo, "Compare", **view.links("compare")[0]).text
    assert "By season" in View(demo, "Compare", version="improved").text


def test_rarer_results_are_drawn(awkward):
    assert View(awkward, "Compare", version=BOTH).traces("Change")[0].base is not None
    split = View(awkward, "Uncertainty")
    assert split.traces("In-sample") and "weather from another place and season" in split.text
    assert View(awkward, "Uncertainty", view="inputs").traces("Median")
    assert View(awkward, "Conditionals", dataset="sebs").traces("Surrogate")
    assert View(awkward, "Sensitivity").traces("With interactions")
    assert "1 file has been refused" in View(awkward, "Overview").text


def every_view(store, title, most):
    """The page as it opens, then with each filter changed in turn, and each of those that this uncovers."""
    pending, seen = [{}], set()
    while pending:
        filters = pending.pop()
        view = View(store, title, **filters)
        yield view
        for key, options in view.offered.items():
            for value in options[: most - 1] + options[-1:]:
                if (key, value) not in seen and value != options[0]:
                    seen.add((key, value))
                    pending.append(filters | {key: value})


@pytest.mark.parametrize("most", [2, pytest.param(12, marks=pytest.mark.long)])
@pytest.mark.parametrize("title", BY_TITLE)
def test_every_filter_draws_and_names_stay_text(awkward, title, most):
    for view in every_view(awkward, title, most):
        assert not re.search(r"<img|</script|<a href='|<b>bad", view.source)
        assert not re.search(r"\b(None|nan)\b(?! is)", view.text), view.filters
        for figure in view.figures:
            assert figure.layout.xaxis.title.text or figure.layout.yaxis.title.text
            shown = figure.to_plotly_json()
            for trace in shown["data"]:
                trace.pop("customdata", None)  # what a click reports, never drawn
            assert not re.search(r"<img|<a href|\$a\$", str(shown))


def test_the_example_queries_find_rows(demo):
    assert all(len(demo.sql(query)) for query in EXAMPLES.values())


def test_an_empty_page_names_the_command_that_fills_it(tmp_path):
    write_demo(tmp_path, n_sites=2, n_years=1, versions=[])
    assert all(re.search("landaudit (run|ingest)", View(store_of(tmp_path), t).text) for t in BY_TITLE)
    with pytest.raises(LandauditError, match="landaudit run"):
        write_report(store_of(tmp_path).project, store_of(tmp_path).snapshot)
    run_stages(tmp_path, "ingest")
    views = {title: View(store_of(tmp_path), title) for title in BY_TITLE}
    assert views.pop("Stations").traces("Observed") and "observations.parquet" in views.pop("Operations").text
    assert all("landaudit run" in view.text for view in views.values())


def test_a_run_shows_whole_or_not_at_all_and_a_reader_does_not_block_it(awkward_project, tmp_path):
    folder = shutil.copytree(awkward_project, tmp_path / "copy")
    early, seen = store_of(folder), []

    def withdraw(run):
        run.warehouse.replace(CURRENT_RESULTS)
        seen.append(View(store_of(folder), "Overview").text)

    assert execute(early.project, "test", [withdraw]).problems == []
    for text in (seen[0], View(early, "Overview").text):
        assert "It is worse than baseline" in text and "run 1," in text
    assert "No version has been scored" in View(store_of(folder), "Overview").text


def test_the_monthly_report_holds_its_own_run(awkward_project):
    (path,) = (awkward_project / "reports").iterdir()
    body = path.read_text().partition("<main>")[2].partition("</main>")[0]
    assert path.name.endswith("-run-1.html") and "This report shows run 1" in body
    assert body.count("Synthetic data") == body.count("<section") == len(PAGES) + 2
    assert html.escape(SCRIPT) in body and SCRIPT not in body and MARKDOWN[:10] in body
    assert "benchmark.seed" in body and "Data versions" in body
    figures = [json.loads(text) for text in re.findall('application/json">(.*?)</script>', body)]
    assert len(figures) > 50 and all(figure["data"] for figure in figures)


def test_the_report_command_keeps_secrets_and_other_files(tmp_path):
    write_demo(tmp_path, n_sites=2, n_years=1, versions=[])
    settings = tmp_path / "landaudit.toml"
    settings.write_text(settings.read_text() + '[alerts]\nnotify = "json://ada:hunter2@hooks.invalid"\n')
    run_stages(tmp_path, "ingest")
    done = landaudit("report", "--output", tmp_path / "new" / "out.html", "--project", tmp_path)
    text = (tmp_path / "new" / "out.html").read_text()
    assert done.returncode == 0 and "Synthetic station 1" in text and "hunter2" not in text
    store = store_of(tmp_path)
    for path in (settings, tmp_path):
        with pytest.raises(UsageError):
            write_report(store.project, store.snapshot, path)
    assert "hunter2" in settings.read_text()


def test_the_dashboard_loads_no_heavy_library():
    code = """import sys, landaudit.dashboard.report
before = "streamlit" in sys.modules
import landaudit.dashboard.server
print(before, [name for name in ("torch", "numba", "prefect", "sklearn") if name in sys.modules])"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False []"


def test_a_crowded_rank_map_shows_evenly_picked_locations_and_says_so(demo, monkeypatch):
    monkeypatch.setattr("landaudit.dashboard.pages.sensitivity._MOST_LOCATIONS", 5)
    view = View(demo, "Sensitivity")
    (ranks, _) = [trace for figure in view.figures for trace in figure.data if trace.type == "heatmap"]
    assert len(ranks.z[0]) == 5 and "5 of the 14 locations" in view.text


def test_a_flood_of_alerts_is_counted_but_not_all_drawn(demo, monkeypatch):
    monkeypatch.setattr("landaudit.dashboard.pages.overview._MOST_ALERTS", 3)
    n_open = demo.sql("select count(*) from alerts where cleared is null").item()
    text = View(demo, "Overview").text
    assert text.count("Raised") == 3 and f"Open alerts ({n_open})" in text and f"{n_open - 3} more" in text
