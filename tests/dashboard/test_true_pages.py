"""Pages that agree with themselves, with their figures and with the address, without a browser."""

import re
import shutil
from datetime import date, datetime, timedelta
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from projects import copy_study, run_stages
from typer.testing import CliRunner

from landaudit.cli.app import app
from landaudit.dashboard.figures.maps import station_map
from landaudit.dashboard.figures.style import version_look
from landaudit.dashboard.pages.conditionals import _class_name
from landaudit.dashboard.period import Period
from landaudit.dashboard.report import write_report
from landaudit.tasks.demo import write_demo
from landaudit.warehouse.errors import UsageError
from landaudit.warehouse.guarded import QueryRefused, guarded_sql
from landaudit.warehouse.query_errors import naming_a_real_view

from .awkward import FORMULA
from .test_pages import BY_TITLE, SOIL, View, store_of

DUE = "A run is due"


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judged")
    write_demo(folder, n_sites=6, n_years=2, versions=["worse-structure", "improved"])
    assert run_stages(folder, "ingest", "benchmark", "monitor").problems == []
    return folder


def edited(folder, copy, pattern, replacement):
    file = shutil.copytree(folder, copy) / "landaudit.toml"
    text, n_found = re.subn(pattern, replacement, file.read_text())
    assert n_found
    file.write_text(text)
    return copy


EDITS = {
    "baseline": ('baseline = "baseline"', 'baseline = "improved"'),
    "margin": (r"\Z", "\n[verdicts]\nmargin_nats = 5\nmargin_bins = 99\nmargin_correlation = 1\n"),
    "removed": (r"\[models.worse-structure\][^\[]*", ""),
    "baseline removed": (r'\[models.baseline\][^\[]*|baseline = "baseline"', ""),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_project_file_shows_the_stored_state_and_says_that_a_run_is_due(judged, tmp_path, edit):
    before, after = store_of(judged), store_of(edited(judged, tmp_path / "copy", *EDITS[edit]))
    overview = View(after, "Overview")
    assert DUE in overview.text and DUE not in View(before, "Overview").text
    assert "judged against baseline" in overview.text and overview.text.count("Baseline") == 2
    links = overview.links("compare")
    assert len(links) >= 4
    for link in {(its["version"], its["target"]): its for its in links}.values():
        was, now = (View(store, "Compare", **link).text for store in (before, after))
        verdict = re.search(rf"{link['version']} [a-z ]+ baseline\.", was)[0]
        assert verdict in now and DUE in now
    # No run stores this pair, so it is worked out, and with the margins of the others.
    pair = {"against": "improved", "version": "worse-structure", "target": SOIL}
    assert "worse-structure is worse than improved" in (text := View(after, "Compare", **pair).text)
    assert ("The cause is not known" in text) == (edit == "removed")
    for title in BY_TITLE:
        View(after, title, version="worse-structure")


@pytest.mark.long
def test_the_report_of_an_earlier_run_keeps_that_runs_baseline(judged, tmp_path):
    folder = edited(judged, tmp_path / "copy", *EDITS["baseline"])
    assert run_stages(folder, "monitor").problems == []
    for run, baseline, other in (("1", "baseline", "improved"), ("2", "improved", "baseline")):
        arguments = ["--run", run, "--output", str(tmp_path / "out.html"), "--project", str(folder)]
        assert CliRunner().invoke(app, ["report", *arguments]).exit_code == 0
        text = (tmp_path / "out.html").read_text()
        assert f"judged against {baseline}" in text and f"worse than {baseline}" in text
        assert f"than {other}" not in text and DUE not in text
        assert ("This report is of an earlier run" in text) == (run == "1")


@pytest.mark.parametrize("name", ["x.pdf", "x.PDF", "x.docx", "x.html.gz"])
def test_a_report_is_not_written_under_another_formats_name(judged, tmp_path, name):
    store = store_of(judged)
    with pytest.raises(UsageError, match=r"Name it x\.html.*print it"):
        write_report(store.project, store.snapshot, tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_the_scorecard_holds_every_target_and_names_a_version_without_scores(judged, tmp_path, monkeypatch):
    monkeypatch.setattr("landaudit.dashboard.pages.overview._TARGETS_A_TABLE", 1)
    store = store_of(edited(judged, tmp_path / "copy", r"\Z", '[models.new]\npath = "new.csv"\n'))
    view = View(store, "Overview")
    assert view.source.count(">Version</th>") == view.text.count("Baseline") == 2
    assert "no scores for new." in view.text


def test_no_two_versions_share_a_colour():
    assert len({version_look(place).colour for place in range(60)}) == 60
    first = [np.array(list(bytes.fromhex(version_look(place).colour[1:]))) for place in range(12)]
    assert min(np.linalg.norm(one - other) for one, other in combinations(first, 2)) > 45


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("2004", "2004-01-01..2004-12-31"),
        ("2004-02", "2004-02-01..2004-02-29"),
        ("2004-02-03", "2004-02-03..2004-02-03"),
        ("2005-07..2004", "2004-01-01..2005-07-31"),
        *((bad, None) for bad in ("", "13", "all", "2004-13", "2004..", "9999", "2004-1-2-3")),
    ],
)
def test_a_period_is_read_from_the_address(text, days):
    assert getattr(Period.parse(text), "spelt", None) == days


@given(st.lists(st.dates(date(1800, 1, 1), date(2200, 1, 1)), min_size=2, max_size=2).map(sorted))
def test_a_period_survives_the_address(days):
    assert Period.parse(Period(*days).spelt) == tuple(days)


@pytest.fixture(scope="module")
def one_tower(tmp_path_factory):
    """A synthetic half year, hourly, with three versions and no parameters. Its clock is two hours late."""
    folder, rng = tmp_path_factory.mktemp("tower"), np.random.default_rng(0)
    hours = np.arange(24 * 180)
    sun = 800 * np.maximum(np.cos(2 * np.pi * (hours - 14.5) / 24), 0)
    keys = {"site": "T", "time": [f"{datetime(2020, 3, 1) + timedelta(hours=int(h)):%FT%TZ}" for h in hours]}
    light = sun * np.repeat(rng.uniform(0.5, 1, 180), 24)
    weather = {"shortwave_down": light, "air_temperature": rng.normal(290, 3, len(sun))}
    pl.DataFrame(keys | weather).write_csv(folder / "weather.csv")
    text = '[benchmark]\nstep = "1h"\n[sites]\npath = "sites.csv"\n[forcing.weather]\npath = "weather.csv"\n'
    for noise, name in enumerate(("tower", "a", "b", "c"), 1):
        heat = 0.4 * light + rng.normal(0, 5 * noise, len(sun))
        pl.DataFrame(keys | {"latent_heat": heat}).write_csv(folder / f"{name}.csv")
        section = "[observations.tower]" if name == "tower" else f'[models.{name}]\nforcing = "weather"'
        text += f'{section}\npath = "{name}.csv"\n'
    (folder / "sites.csv").write_text("site,latitude,longitude,utc_offset_hours,land_cover\nT,40,0,0,CRO\n")
    (folder / "landaudit.toml").write_text(text)
    assert run_stages(folder, "ingest", "benchmark", "attribution").problems == []
    return store_of(folder)


def test_a_week_shows_every_hour_of_every_version(one_tower):
    week = View(one_tower, "Stations", period="2020-05-04..2020-05-10")
    for name in ("Observed", "a", "b", "c"):
        (line,) = week.traces(name)
        assert len(line.x) == np.isfinite(line.y).sum() == 168 and line.x[0] == "2020-05-04 00:30"
    assert len(View(one_tower, "Stations").traces("a")[0].x) <= 2000
    assert "no values from 1\xa0Jan\xa01999" in View(one_tower, "Stations", period="1999").text


def test_a_doubtful_clock_is_listed_and_marked(one_tower):
    view = View(one_tower, "Stations")
    assert "The clock at T looks about 120 minutes late" in view.text.partition("Doubtful clocks")[2]
    assert list(view.traces("Doubtful clock")[0].customdata) == ["T"] and "Cropland (CRO)" in view.text
    assert "The clock looks wrong at 1 station" in View(one_tower, "Overview").text


@pytest.mark.long
def test_the_towers_show_both_doubtful_clocks_apart(real_data, tmp_path):
    run_stages(copy_study(real_data, "towers", tmp_path), "ingest")
    (marks,) = View(store_of(tmp_path), "Stations").traces("Doubtful clock")
    assert sorted(marks.customdata) == ["ES-ES1", "ES-ES2"]
    assert np.hypot(np.ptp(marks.x), np.ptp(marks.y)) > 2  # degrees, on a map of the world


def test_no_station_hides_another_and_a_lone_one_stays_in_place():
    places = {"latitude": [39.0, 39.0, 39.07, 60.0], "longitude": [0.0, 0.0, 0.0, -120.0]}
    stations = pl.DataFrame({"site": list("abcd"), "label": list("abcd"), "value": 1.0, **places})
    figure = station_map(stations, "", "amounts")
    (dots,) = (trace for trace in figure.data if trace.customdata == tuple("abcd"))
    pixels = (np.array(dots.x) + 1j * figure.layout.yaxis.scaleratio * np.array(dots.y)) * 520
    gaps = [abs(one - other) / np.ptp(figure.layout.xaxis.range) for one, other in combinations(pixels, 2)]
    assert 19 < min(gaps) < 30 and (dots.x[3], dots.y[3]) == (-120, 60)
    assert "moved apart" in figure.layout.annotations[0].text
    assert not station_map(stations[2:], "", "amounts").layout.annotations


def test_the_ladder_has_the_least_information_at_the_top(demo_project):
    store = store_of(demo_project)
    for target in (SOIL, "latent_heat"):
        view = View(store, "Uncertainty", view="benchmarks", target=target)
        (bars,) = view.traces("Benchmark")
        assert len(bars.x) > 2 and list(bars.x) == sorted(bars.x)
        assert "least information is at the top" in view.text


def test_one_station_is_told_why_parts_are_missing(one_tower):
    text = View(one_tower, "Uncertainty", view="inputs").text
    assert re.search(r"By parameter\s+Parameters are judged by comparing stations. That needs 5", text)
    assert "scored at 1 station, and has no such table" in text
    assert "needs precipitation" in text and "methods =" not in text  # that remedy would not work here
    assert re.search(r"Pooled regression.*split", View(one_tower, "Uncertainty", view="benchmarks").text)


def test_lags_are_offered_where_there_is_precipitation(judged):
    assert 'methods = ["held-out", "paper"]' in View(store_of(judged), "Uncertainty", view="inputs").text


def test_a_conditional_is_worked_out_at_the_typed_value_and_never_at_another(demo_project):
    store = store_of(demo_project)
    filters = {"target": "latent_heat", "dataset": "baseline"}
    query = "from conditionals where target = ? and dataset = ? and region = 'all' order by given"
    curve = store.sql(query, *filters.values())
    between = round(curve["given"][len(curve) // 2 :][:2].mean(), 2)
    text = View(store, "Conditionals", **filters, given=between).text
    expected = float(re.search(rf"gives {between:g} W/m², expect the station to measure ([\d.]+)", text)[1])
    assert expected == pytest.approx(np.interp(between, curve["given"], curve["mean"]), abs=0.15)
    text = View(store, "Conditionals", **filters, given=3000).text
    assert "There is no estimate for 3000 W/m²" in text and "nine times in ten" not in text


def test_regions_are_named_in_words():
    assert _class_name("CRO/0.3-0.6") == "Cropland (CRO), 30 to 60% vegetated"
    assert _class_name("all/0.6-1") == "All stations, 60 to 100% vegetated"
    assert _class_name("rice/wheat") == "rice/wheat"


def test_pages_that_choose_by_another_name_follow_the_version_or_say_so(demo_project):
    store = store_of(demo_project)
    assert "When improved gives" in View(store, "Conditionals", version="improved").text
    assert "imitates improved" in View(store, "Sensitivity", version="improved").text
    for title in ("Conditionals", "Sensitivity"):
        assert "asks for “imporved”" in View(store, title, version="imporved").text


def test_a_mistyped_view_in_a_join_gets_a_real_one_suggested(judged):
    with pytest.raises(QueryRefused) as refusal:
        guarded_sql(store_of(judged).snapshot, "from skill join stes using (site)")
    message = naming_a_real_view(str(refusal.value))
    assert "no view 'stes'; the nearest known one is 'sites'" in message and "Did you mean" not in message
    done = CliRunner().invoke(app, ["sql", "from skill join stes using (site)", "--project", str(judged)])
    assert "the nearest known one is 'sites'" in done.output + str(done.exception)


def test_the_surrogates_contours_are_those_of_its_own_density(awkward_project):
    store = store_of(awkward_project)
    view = View(store, "Conditionals", dataset="sebs")
    fits = store.sql("from mixtures where dataset ^@ 'sebs' and region = 'all' order by dataset").to_dicts()
    for name, fit in zip(("Control", "Surrogate"), fits, strict=True):
        for mass, contour in zip((0.95, 0.8, 0.5), view.traces(name), strict=True):
            rng = np.random.default_rng(0)
            means, covariances = np.reshape(fit["means"], (-1, 2)), np.reshape(fit["covariances"], (-1, 2, 2))
            sizes = rng.multinomial(20_000, fit["weights"])
            observed, values = np.concatenate(list(map(rng.multivariate_normal, means, covariances, sizes))).T
            row, column = (
                abs(a[:, None] - b).argmin(1) for a, b in ((observed, contour.y), (values, contour.x))
            )
            assert np.mean(contour.z[row, column] >= contour.contours.value) == pytest.approx(mass, abs=0.04)
    assert "Surrogate" not in View(store, "Conditionals", dataset="baseline").text


def test_multipliers_are_shown_as_stored(awkward_project):
    store = store_of(awkward_project)
    stored = store.sql("from sensitivity_multipliers order by all").to_dicts()
    assert stored
    for row in stored[:3]:
        view = View(store, "Sensitivity", experiment=FORMULA, metric=row["metric"], location=row["location"])
        card = view.text.partition(f"Multipliers at {row['location']}")[2]
        assert re.search(rf"tension\s+{row['verdict']}\s+{', '.join(row['large'])}", card)
