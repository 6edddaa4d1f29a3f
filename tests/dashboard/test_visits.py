"""What a reader does over several steps, in Chromium."""

import csv
import io
import json
import re
import threading

import polars as pl
import pytest
from projects import run_stages

from landaudit.flows.pipeline import stage_named
from landaudit.flows.run import execute
from landaudit.tasks.demo import write_demo
from landaudit.warehouse.project import load_project

from .driver import PATIENCE_MS, await_page, open_page, serving
from .test_browser import check, filters, watched

TALL = {"viewport": {"width": 1366, "height": 1700}}
_HIDDEN = """() => [...document.querySelectorAll('.table, .entries, .tile, .pill, td')].filter(its =>
    its.scrollWidth > its.clientWidth + 1 || its.scrollHeight > its.clientHeight + 1
    || its.getBoundingClientRect().right > innerWidth).map(its => its.innerText)"""


@pytest.fixture(scope="module")
def demo(browser, demo_project):
    with serving(demo_project) as address:
        yield address


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()


def download(page, kind):
    with page.expect_download() as started:
        page.get_by_role("button", name=f"Download {kind}").click()
    return started.value


def test_the_overview_hides_nothing_at_any_width(browser, demo):
    with watched(browser, demo) as page:
        page.goto(demo)
        await_page(page, "Overview", "Data freshness")
        for width in (1366, 1100, 800, 390):
            page.set_viewport_size({"width": width, "height": 800})
            page.wait_for_timeout(500)  # the sidebar slides away
            assert page.evaluate(_HIDDEN) == [], width


@pytest.mark.long
def test_a_version_follows_the_reader_and_a_mistyped_one_is_named(browser, demo):
    with watched(browser, demo, **TALL) as page:
        page.goto(f"{demo}/compare?version=imporved")
        await_page(page, "Compare", "“imporved”, which this page does not offer under “Version”")
        choose(page, "Version", "improved")
        await_page(page, "Compare", "improved is better than baseline")
        assert "imporved" not in page.get_by_test_id("stMain").inner_text()
        open_page(page, "Conditionals")
        await_page(page, "Conditionals", "When improved gives")

        page.get_by_role("spinbutton").fill("0.2345")
        page.keyboard.press("Enter")
        await_page(page, "Conditionals", "When improved gives 0.2345")
        choose(page, "Product or version", "degrades")
        await_page(page, "Conditionals", "When degrades gives 0.2345")
        open_page(page, "Compare")
        await_page(page, "Compare", "degrades is worse than baseline")


def test_a_zoom_goes_into_the_address_and_can_be_undone(browser, demo):
    series = ".js-plotly-plot:has(.legendtext)"
    days = f"() => document.querySelector('{series}').data.find(its => its.name === 'Observed').x"
    with watched(browser, demo, **TALL) as page:
        page.goto(f"{demo}/stations?site=TWIN-05")
        await_page(page, "Stations", "at TWIN-05")
        whole, box = page.evaluate(days), page.locator(f"{series} .nsewdrag").bounding_box()
        page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 60, steps=4)
        page.mouse.up()
        page.wait_for_url("**period=*")
        first, last = filters(page)["period"].split("..")
        page.wait_for_function(f"({days})()[0].startsWith('{first}')")
        assert page.evaluate(days) == [day for day in whole if first <= day[:10] <= last]
        await_page(page, "Stations")
        page.locator(f"{series} .nsewdrag").dblclick(force=True)
        page.wait_for_function(f"({days})().length === {len(whole)}")
        assert "period" not in filters(page)
        await_page(page, "Stations")
        page.get_by_test_id("stDateInput").first.get_by_role("spinbutton").first.click()
        page.keyboard.type(first.replace("-", ""))
        page.get_by_role("heading", name="Stations", exact=True).click()
        page.wait_for_url(f"**period={first}..{whole[-1][:10]}*")
        page.wait_for_function(f"({days})()[0].startsWith('{first}')")
        check(page)


def test_sql_downloads_what_the_editor_holds_and_keeps_the_query(browser, demo):
    with watched(browser, demo, **TALL) as page:
        page.goto(f"{demo}/sql")
        await_page(page, "SQL", "The result has")
        editor = page.get_by_role("textbox", name="SQL")
        editor.fill("select 'Hyytiälä, São Paulo' as place")
        saved = download(page, "CSV").path().read_bytes()
        # Without this mark, Excel takes the file for the computer's own code page and garbles the accents.
        assert saved.startswith(b"\xef\xbb\xbf")
        assert list(csv.reader(io.StringIO(saved.decode("utf-8-sig")))) == [
            ["place"],
            ["Hyytiälä, São Paulo"],
        ]
        editor.fill("select 42 as n")
        assert json.loads(download(page, "JSON").path().read_text()) == [{"n": 42}]

        open_page(page, "Overview")
        open_page(page, "SQL")
        assert editor.input_value() == "select 42 as n"

        editor.fill("from range(100001)")
        saved = download(page, "CSV")
        assert len(pl.read_csv(saved.path())) == 100_000 and "first-100000-rows" in saved.suggested_filename
        await_page(page, "SQL", "the downloads are cut too")


@pytest.mark.long
def test_an_outside_model_that_is_waiting_says_what_to_do(browser, tmp_path):
    write_demo(tmp_path, n_sites=2, n_years=1, versions=[])
    with (tmp_path / "landaudit.toml").open("a") as file:
        file.write(
            '[sensitivity.mine]\ntargets = ["latent_heat"]\nparameters = {gain = [1, 3], hill = [0, 5]}\n'
        )
    assert run_stages(tmp_path, "ingest", "sensitivity").problems == []
    with serving(tmp_path) as address, watched(browser, address) as page:
        page.goto(f"{address}/sensitivity?experiment=mine")
        await_page(page, "Sensitivity", "landaudit sensitivity analyze mine")
        text = page.get_by_test_id("stMain").inner_text()
        assert "waiting for your model" in text and "design mine" in text and "Calibrate first" not in text
        check(page)


@pytest.mark.long
def test_an_s3_warehouse_can_be_browsed_during_a_run(browser, tmp_path, s3_location):
    write_demo(tmp_path, n_sites=6, n_years=2, versions=["worse-structure"])
    file = tmp_path / "landaudit.toml"
    whole = f'warehouse = "{s3_location}"\n' + file.read_text()
    file.write_text(re.sub(r"\[models.worse-structure\][^\[]*", "", whole))
    assert run_stages(tmp_path, "ingest", "benchmark", "monitor").problems == []
    file.write_text(whole)
    has_scored, may_go_on, runs = threading.Event(), threading.Event(), []
    monitor = stage_named("monitor")

    def pause_then_monitor(run):
        has_scored.set()
        assert may_go_on.wait(5 * PATIENCE_MS / 1000)
        monitor(run)

    pause_then_monitor.__name__ = "monitor"
    stages = [stage_named("ingest"), stage_named("benchmark"), pause_then_monitor]
    writer = threading.Thread(target=lambda: runs.append(execute(load_project(tmp_path), "test", stages)))
    with serving(tmp_path) as address, watched(browser, address) as page:
        writer.start()
        try:
            page.goto(address)
            await_page(page, "Overview", "run 1, completed")
            assert has_scored.wait(PATIENCE_MS / 1000)
            for title in ("Stations", "SQL", "Operations", "Overview"):
                open_page(page, title)
                check(page)
                assert title != "Operations" or page.get_by_text("Running", exact=True).count() == 1
            assert "worse-structure" not in page.locator(".table").first.inner_text()
        finally:
            may_go_on.set()
            writer.join()
        assert runs[0].problems == []
        page.reload()
        await_page(page, "Overview", "1 version is worse than baseline")
