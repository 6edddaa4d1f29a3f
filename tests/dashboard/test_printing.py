"""The report on paper, read back from the PDF that a browser prints. Also, everything in Firefox."""

import re
import subprocess
from collections import Counter

import pytest

from landaudit.dashboard.report import write_report
from landaudit.warehouse import Warehouse

from .driver import DRAWN, PAGES, serving
from .firefox import firefox, firefox_path

PAPERS_CM = {"A4": (21.0, 29.7), "Letter": (21.59, 27.94)}
MARGIN_POINTS = 28  # 1 cm, which no printer is asked to reach into

_SHOWN = """() => {
    dispatchEvent(new Event("beforeprint"));
    const texts = [...document.querySelectorAll(".xtick text, th.right, td .figures")].map(its =>
        its.innerText ?? its.textContent);
    const edge = (its) => its.getBoundingClientRect().right;
    const cut = [...document.querySelectorAll(".main-svg, table")].filter(its =>
        edge(its) > edge(its.closest(".card") ?? document.body) + 1);
    const undrawn = document.querySelectorAll(".figure:not(:has(.xtick))").length;
    dispatchEvent(new Event("afterprint"));
    return [texts.join(" "), cut.length, undrawn];
}"""


def report_of(folder, path):
    warehouse = Warehouse(folder)
    return write_report(warehouse.project, warehouse.snapshot(), path)


def printed_pages(pdf, paper):
    """The text of each page, without any that lies in the right margin or beyond the paper."""
    width, height = (round(cm / 2.54 * 72) for cm in PAPERS_CM[paper])
    area = ["-x", "0", "-y", "0", "-W", str(width - MARGIN_POINTS), "-H", str(height)]
    return subprocess.check_output(["pdftotext", "-raw", *area, pdf, "-"], text=True).split("\f")


def numbers(text):
    return Counter(re.findall(r"\d+\.\d+|\b(?:19|20)\d\d\b", text))


def check_whole(shown, pages):
    text, n_cut, n_undrawn = shown
    assert (n_cut, n_undrawn) == (0, 0)
    assert numbers(text).total() > 300 and not numbers(text) - numbers(" ".join(pages))
    assert "Summary" in pages[0] and "Scorecard" in pages[0] and "narrows it by" in " ".join(pages[0].split())
    assert pages[1].startswith("Overview")


@pytest.mark.long
@pytest.mark.parametrize("paper", PAPERS_CM)
def test_the_demo_prints_whole_with_its_findings_on_one_page(
    browser, pdftotext, demo_project, tmp_path, paper
):
    page = browser.new_page(viewport={"width": 1600, "height": 900}, color_scheme="dark")
    page.goto(report_of(demo_project, tmp_path / "report.html").as_uri())
    page.pdf(path=tmp_path / "report.pdf", format=paper)
    pages = printed_pages(tmp_path / "report.pdf", paper)
    check_whole(page.evaluate(_SHOWN), pages)
    assert all(name in pages[0] for name in Warehouse(demo_project).project.models)
    assert "Needs attention" in pages[0] and "What to do next" in pages[0]
    page.locator(".figure").first.scroll_into_view_if_needed()
    page.locator(".figure .xtick").first.wait_for()  # the screen's figures come back
    page.close()


@pytest.mark.long
@pytest.mark.parametrize("paper", PAPERS_CM)
def test_scan_prints_whole(browser, pdftotext, scan_project, tmp_path, paper):
    page = browser.new_page()
    page.goto(report_of(scan_project, tmp_path / "report.html").as_uri())
    page.pdf(path=tmp_path / "report.pdf", format=paper)
    pages = printed_pages(tmp_path / "report.pdf", paper)
    check_whole(page.evaluate(_SHOWN), pages)
    assert "2018" in next(text for text in pages if "Information by month" in text)  # the record's last year
    page.close()


@pytest.fixture
def tab(tmp_path):
    if firefox_path() is None:
        pytest.skip("needs Firefox on the PATH: apt-get install firefox-esr")
    with firefox(tmp_path / "profile") as opened:
        yield opened
    assert opened.errors == []


@pytest.mark.long
def test_firefox_prints_the_report_whole(tab, pdftotext, demo_project, tmp_path):
    tab.goto(report_of(demo_project, tmp_path / "report.html").as_uri())
    tab.pdf(tmp_path / "report.pdf", *PAPERS_CM["A4"])
    check_whole(tab.evaluate(_SHOWN), printed_pages(tmp_path / "report.pdf", "A4"))


@pytest.mark.long
def test_firefox_shows_every_page_and_follows_a_verdict(tab, demo_project):
    click = "([path, text]) => [...document.querySelectorAll(path)].find(a => a.text.includes(text)).click()"
    fits = "(path) => (its => its.scrollWidth <= its.clientWidth)(document.querySelector(path))"
    with serving(demo_project) as address:
        tab.goto(address)
        tab.wait_for(DRAWN, ["Overview", "Needs attention"])
        tab.evaluate(click, [".score a", "Worse"])
        tab.wait_for(DRAWN, ["Compare", "is worse than baseline"])
        for title in PAGES:
            tab.evaluate(click, ["[data-testid=stSidebar] a", title])
            tab.wait_for(DRAWN, [title, ""])
            assert tab.evaluate("() => document.querySelector('[data-testid=stException]')") is None
            assert tab.evaluate(fits, "[data-testid=stMain]")
