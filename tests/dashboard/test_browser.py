"""The dashboard and the report in headless Chromium."""

import csv
from contextlib import contextmanager
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import httpx
import pytest

from .awkward import FORMULA, MARKDOWN, SCRIPT, SITE, SITE_NAME
from .driver import PAGES, PATIENCE_MS, await_page, click_point, open_page, serving

LOGIN = {"username": "ada", "password": "correct horse"}


@contextmanager
def watched(browser, home, **options):
    """A tab that must end with no error, having asked for nothing outside `home`."""
    context = browser.new_context(**{"viewport": {"width": 1366, "height": 800}, **options})
    context.set_default_timeout(PATIENCE_MS)
    page, problems, addresses = context.new_page(), [], []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: addresses.append(request.url))
    page.on("websocket", lambda socket: addresses.append(socket.url.replace("ws:", "http:")))
    try:
        yield page
        assert "1337" not in page.title()
    finally:
        context.close()
    assert problems == []
    assert addresses and [a for a in addresses if not a.startswith((home, "data:", "blob:"))] == []
    assert [address for address in addresses if urlsplit(address).path in ("/leak", "/x")] == []


def check(page):
    """The page raised nothing, and fits its window."""
    main = page.get_by_test_id("stMain")
    assert page.get_by_test_id("stException").count() == 0, main.inner_text()
    assert "cannot be read" not in main.inner_text()
    assert main.evaluate("main => main.scrollWidth <= main.clientWidth")


def filters(page):
    return dict(parse_qsl(urlsplit(page.url).query))


@pytest.fixture(scope="module")
def demo(browser, demo_project):
    with serving(demo_project) as address:
        yield address


def tour(page, address):
    page.goto(address)
    await_page(page, "Overview")
    for title in PAGES:
        open_page(page, title)
        check(page)
        yield title
        for tab in {"Trends": ["Runs"], "Uncertainty": ["Benchmarks", "Inputs"]}.get(title, []):
            page.get_by_role("radio", name=tab).click()
            await_page(page, title, {"Runs": "by run", "Benchmarks": "ladder", "Inputs": "By lag"}[tab])
            check(page)


def test_every_page_of_the_demo(browser, demo):
    with watched(browser, demo) as page:
        for title in tour(page, demo):
            assert page.get_by_text("Synthetic data", exact=True).is_visible()
            if title == "Drought":  # the tests' demo has no [drought] section
                assert "[drought] section" in page.locator(".empty").inner_text()
            else:
                assert title in ("Overview", "SQL") or page.locator(".js-plotly-plot").count()


def test_every_page_of_scan_in_the_dark(browser, scan_project):
    with serving(scan_project) as address, watched(browser, address, color_scheme="dark") as page:
        for _ in tour(page, address):
            assert "Synthetic" not in page.get_by_test_id("stMain").inner_text()


def test_two_clicks_lead_to_the_station_and_month_and_the_view_can_be_shared(browser, demo):
    with watched(browser, demo) as page:
        page.goto(demo)
        await_page(page, "Overview", "Needs attention")
        page.get_by_role("row", name="degrades").get_by_role("link", name="Worse").first.click()
        await_page(page, "Compare", "degrades is worse than baseline")
        page.get_by_role("link", name="TWIN-").first.click()
        await_page(page, "Stations")
        shared, chosen = page.url, filters(page)
        assert chosen["version"] == "degrades" and len(chosen["period"]) == len("2024-01")
        page.go_back()
        await_page(page, "Compare", "degrades is worse than baseline")

        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(shared)
        await_page(page, "Stations", f"at {chosen['site']}")
        assert page.locator(".js-plotly-plot .legend").first.text_content().startswith("degrades")
        check(page)


def test_clicks_and_filters_change_the_address(browser, demo):
    # Tall, since a scroll that arrives late closes an open list of options.
    with watched(browser, demo, viewport={"width": 1366, "height": 1500}) as page:
        page.goto(f"{demo}/stations?site=TWIN-05&target=nonsense&period=13")
        await_page(page, "Stations", "at TWIN-05")
        for number in (2, 4, 2):
            station = (
                page.locator(".js-plotly-plot").first.locator(".trace:has(.point)").first.locator(".point")
            )
            before = filters(page)["site"]
            click_point(page, station.nth(number))
            page.wait_for_url(lambda url, before=before: f"site={before}" not in url)
            await_page(page, "Stations", f"at {filters(page)['site']}")
        click_point(page, page.locator(".barlayer .point").nth(14))
        page.wait_for_url("**period=20*")
        page.locator(".shapelayer path").wait_for(state="attached")  # the month is shaded
        await_page(page, "Stations")
        page.get_by_role("combobox", name="Target").click()
        page.get_by_role("option", name="Latent heat").click()
        await_page(page, "Stations", "Latent heat at")
        open_page(page, "Conditionals")
        assert filters(page) == {"target": "latent_heat"}
        sentence = page.get_by_text("nine times in ten").inner_text()
        page.get_by_test_id("stNumberInputStepUp").click()
        page.wait_for_url("**given=*")
        await_page(page, "Conditionals")
        page.get_by_text(sentence).wait_for(state="detached")
        check(page)


def test_behind_a_login_hostile_names_stay_text(browser, awkward_project):
    login = ":".join(LOGIN.values())
    with (
        serving(awkward_project, LANDAUDIT_DASHBOARD_LOGIN=login) as address,
        watched(browser, address, http_credentials=LOGIN) as page,
    ):
        assert httpx.get(address, trust_env=False).status_code == 401
        page.goto(address)
        await_page(page, "Overview", SCRIPT)
        pair = {"site": SITE, "version": MARKDOWN, "versions": [SCRIPT, MARKDOWN]}
        page.goto(f"{address}/stations?{urlencode(pair, doseq=True)}")
        await_page(page, "Stations", SITE_NAME)
        assert page.locator(".legendtext").all_text_contents()[:2] == [MARKDOWN, SCRIPT]
        page.get_by_role("combobox", name="Station").click()
        assert f"{SITE} · {SITE_NAME}" in page.get_by_role("option").all_text_contents()
        page.keyboard.press("Escape")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download CSV").first.click()
        with download.value.path().open(encoding="utf-8-sig") as file:
            assert f"'{SITE}" in [row["site"] for row in csv.DictReader(file)]

        open_page(page, "SQL")
        page.get_by_role("textbox", name="SQL").fill(
            f"select error(name) from sites where site ^@ '{FORMULA}'"
        )
        page.get_by_role("button", name="Run").click()
        await_page(page, "SQL", SITE_NAME)
        assert filters(page)["query"].startswith("select error")
        check(page)


def test_the_report_draws_every_figure_with_no_network(browser, awkward_project):
    (path,) = (awkward_project / "reports").iterdir()
    with watched(browser, "file://" + quote(str(path)), offline=True) as page:
        page.goto(path.as_uri())
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        page.wait_for_function("() => !document.querySelector('.figure:not(:has(.xtick))')")
        assert page.locator("img, a[href*=leak]").count() == 0
        assert SCRIPT in page.locator(".legendtext").all_text_contents()


def test_a_project_file_that_breaks_is_named_with_its_fault(browser, tmp_path):
    (tmp_path / "landaudit.toml").touch()
    with serving(tmp_path) as address, watched(browser, address) as page:
        (tmp_path / "landaudit.toml").write_text("[benchmark]\nstpe = 1\n")
        page.goto(address)
        banner = page.locator(".banner").inner_text()
        assert "no run can start" in banner and "unknown key 'stpe'" in banner
