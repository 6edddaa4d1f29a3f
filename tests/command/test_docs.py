"""The manual's queries, examples and links work."""

import re
from pathlib import Path

import pytest

from landaudit.warehouse import Warehouse
from landaudit.warehouse.dictionary import markdown
from landaudit.warehouse.project import load_project

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sql")], ids=lambda page: page.name)
def test_queries_run(page, demo_project):
    for query in blocks(page, "sql"):
        found = Warehouse(demo_project).sql(query)
        assert found.height if page.name == "sql.md" else found.width


def test_the_example_project_is_valid(tmp_path):
    (tmp_path / "landaudit.toml").write_text(blocks(ROOT / "docs" / "project-file.md", "toml")[0])
    assert load_project(tmp_path).baseline == "noah-2.8"


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_data_dictionary_is_current():
    assert (ROOT / "docs" / "data-dictionary.md").read_text() == markdown(), "run `make docs`"
