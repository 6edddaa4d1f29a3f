"""The manual's commands, programs, queries, settings and links work."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from itertools import groupby
from pathlib import Path
from textwrap import dedent

import pytest
import typer
import xarray as xr
from pydantic import ValidationError

from landaudit.cli.app import app
from landaudit.warehouse import Warehouse, dictionary, reference
from landaudit.warehouse.project import Project, load_project
from landaudit.warehouse.project.section import Section

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WALKTHROUGH = ROOT / "docs" / "walkthrough.md"

# A block finds only these programs, so one that the manual begins to use must be put in either list.
RUN = ["cat", "cp", "head", "mkdir", "mv"]
NOT_RUN = {
    "make": "runs these tests",
    "pip": "needs the internet",
    "aws": "needs the internet",
    "dask": "starts a cluster",
}
IN_THE_DEMO = {
    "noah-2.8": "baseline",
    "noah-mp": "improved",
    "mod16": "retrieval",
    "analyze basin": "analyze emulator/baseline",
}


def blocks(page, *languages):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, dedent(text)) for language, text in found if language in languages]


def each_page(*languages, holding="", among=PAGES):
    pages = [page for page in among if any(re.search(holding, text) for _, text in blocks(page, *languages))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def script_of(page):
    """The page's blocks in order. Python blocks that follow one another share their names."""
    script = []
    for language, run in groupby(blocks(page, "sh", "python"), lambda block: block[0]):
        text = "".join(text for _, text in run)
        script.append(text if language == "sh" else f"python - <<'END_OF_BLOCK'\n{text}END_OF_BLOCK\n")
    return re.sub("|".join(map(re.escape, IN_THE_DEMO)), lambda name: IN_THE_DEMO[name[0]], "".join(script))


def follow(page, demo_project, scratch, **settings):
    """Type a page into a shell, within a copy of the demo, and return what it printed."""
    programs, python = scratch / "bin", shlex.quote(sys.executable)
    programs.mkdir()
    bodies = dict.fromkeys(NOT_RUN, "true") | {name: shutil.which(name) for name in RUN}
    bodies["python"] = python
    bodies["landaudit"] = f"{python} -P {shlex.quote(str(Path(__file__).with_name('manual_command.py')))}"
    for name, body in bodies.items():
        (programs / name).write_text(f'#!/bin/sh\n{body} "$@"\n')
        (programs / name).chmod(0o755)
    script = f"set -ex -o pipefail\nPATH={shlex.quote(str(programs))}\n{script_of(page)}"
    folder = shutil.copytree(demo_project, scratch / "project")
    scene = xr.DataArray([[40.0, 90.0]], {"lat": [35.0], "lon": [-100.0, -99.0]}, attrs={"units": "W m-2"})
    scene.rename("latent_heat").to_netcdf(folder / "scene.nc")
    # Bash's -e overlooks a failure before `&&`.
    done = subprocess.run(
        ["bash", "-c", script.replace(" && ", "; ")],
        cwd=folder,
        env=os.environ | {"MANUAL_DEMO": str(demo_project), **settings},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1800,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@each_page("sh", "python", among=[page for page in PAGES if page != WALKTHROUGH])  # that one is long
def test_commands_and_programs_run(page, demo_project, tmp_path):
    follow(page, demo_project, tmp_path)


@pytest.mark.long
@each_page("sh", holding="landaudit (demo|serve)")
def test_commands_run_with_the_whole_demo_and_the_schedules(page, demo_project, tmp_path):
    printed = follow(page, demo_project, tmp_path, MANUAL_LONG="1")
    if page == WALKTHROUGH:
        check_the_walkthrough(printed, tmp_path / "project" / "landaudit-demo")


def check_the_walkthrough(printed, folder):
    """The fault that the page plants in the west is found there, and only there."""
    assert "soil_moisture_10cm: worse" in printed and "Cause: structure" in printed
    changes = {side: float(rmse) for side, rmse in re.findall(r"^(east|west) +\d+ +(\S+)", printed, re.M)}
    assert abs(changes["east"]) < 1e-5 and changes["west"] > 0.002
    assert "candidate is worse than baseline" in (folder / "report.html").read_text()


@each_page("sql")
def test_queries_run(page, demo_project):
    for _, query in blocks(page, "sql"):
        found = Warehouse(demo_project).sql(query)
        assert found.height if page.name == "sql.md" else found.width


@each_page("toml")
def test_settings_fit_the_project_file(page):
    for _, text in blocks(page, "toml"):
        try:
            Project.model_validate(tomllib.loads(text))
        except ValidationError as error:
            # This check comes last. An excerpt may name a section that it does not show.
            assert all("section is named" in fault["msg"] for fault in error.errors()), text


def test_the_example_project_is_valid(tmp_path):
    (tmp_path / "landaudit.toml").write_text(blocks(ROOT / "docs" / "project-file.md", "toml")[0][1])
    assert load_project(tmp_path).baseline == "noah-2.8"


def test_no_command_hides_in_an_unlabelled_block():
    hiding = [page.name for page in PAGES for _, text in blocks(page, "", "bash", "console") if _types(text)]
    assert hiding == [], "label the block `sh`"


def _types(text):
    return re.search(r"^(\$ )?landaudit \w", text, re.MULTILINE)


def test_commands_named_in_prose_exist_with_their_options():
    named = [line for page in PAGES for line in re.findall(r"`landaudit ([a-z][^`]*)`", page.read_text())]
    assert named
    for line in named:
        command, words = typer.main.get_command(app), re.sub('".*"', "", line).split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known, line


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []


def test_links_to_a_heading_find_it():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = [
        f"{page.name}: {file}#{anchor}"
        for page in PAGES
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text())
        if anchor not in anchors(page.parent / (file or page.name))
    ]
    assert broken == []


def test_the_data_dictionary_is_current():
    assert (ROOT / "docs" / "data-dictionary.md").read_text() == dictionary.markdown(), "run `make docs`"


def test_the_reference_is_current_and_has_all_settings():
    page = (ROOT / "docs" / "reference.md").read_text()
    assert page == reference.markdown(), "run `make docs`"
    sections = [Section]
    for section in sections:
        sections += section.__subclasses__()
    keys = {key for section in sections for key in section.model_fields}
    assert keys - set(re.findall(r"`\[?(\w+)(?:` \||[.\]])", page)) == set()
    assert "| `retention_days` | `180` |" in page and "| `latent_heat` | Latent heat | W/m2 |" in page
