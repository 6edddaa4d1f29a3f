"""The package works away from its checkout, with nothing but what it declares."""

import ast
import re
import shutil
import signal
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions, version
from pathlib import Path

import pytest

from landaudit.warehouse import Warehouse

from ..dashboard.driver import await_page, chromium, open_page
from .processes import eventually, free_port, listening, plain_environment

ROOT = Path(__file__).parents[2]
LAYERS = ["analysis", "cli", "dashboard", "flows", "lib", "tasks", "warehouse"]
LOADED_BY_OTHERS = {"fastexcel": "polars.read_excel"}


def plain(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported_distributions():
    modules = set()
    for file in (file for layer in LAYERS for file in (ROOT / layer).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    owners = packages_distributions()
    return {plain(owners.get(name, [name])[0]) for name in modules - sys.stdlib_module_names - {"landaudit"}}


def test_what_is_imported_is_declared_and_what_is_declared_is_used():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        name for extra, names in project["optional-dependencies"].items() if extra != "dev" for name in names
    ]
    required, imported = set(map(plain, project["dependencies"])), imported_distributions()
    assert imported - required - set(map(plain, extras)) == set()
    assert required - imported - LOADED_BY_OTHERS.keys() == set()


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, tmp_path / layer, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {f"landaudit/{file.relative_to(tmp_path)}" for file in tmp_path.rglob("*") if file.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=tmp_path, check=True)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    assert expected - set(zipfile.ZipFile(wheel).namelist()) == set()


def call(*command, **options):
    return subprocess.run(command, check=True, env=plain_environment(), **options)


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_dashboard_and_schedules_work_in_a_fresh_environment(source, tmp_path, monkeypatch):
    """It installs the last commit, and needs a package index."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call("git", "clone", "--quiet", ROOT, tmp_path / "clone")
        call(sys.executable, "-m", "build", "--outdir", tmp_path, cwd=tmp_path / "clone")
        (package,) = tmp_path.glob("*.whl")
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    install = [tmp_path / "venv/bin/pip", "install", "--quiet", "--no-compile"]
    call(*install, f"torch=={version('torch').partition('+')[0]}")
    call(*install, package)

    landaudit, folder = tmp_path / "venv/bin/landaudit", tmp_path / "landaudit-demo"
    assert (
        "worse, structure" in call(landaudit, "demo", cwd=tmp_path, stdout=subprocess.PIPE, text=True).stdout
    )
    with (folder / "landaudit.toml").open("a") as file:
        file.write('[schedules]\ndaily = "* * * * *"\nretrain = ""\nsensitivity = ""\nconditionals = ""\n')
    port = free_port()
    options = ["--port", str(port), "--prefect-port", str(free_port())]
    serve = subprocess.Popen([landaudit, "serve", *options], cwd=folder, env=plain_environment())
    try:
        eventually(lambda: ("127.0.0.1", port) in listening(serve), serve)
        with chromium() as browser:
            page = browser.new_page()
            page.goto(f"http://127.0.0.1:{port}")
            await_page(page, "Overview", "Needs attention")
            for title in ("Trends", "Stations", "SQL"):
                open_page(page, title)
                assert page.get_by_test_id("stException").count() == 0
        # The first is the one that was overdue, and the second was started by the clock.
        query = "select count(*) from runs where command = 'daily' and status = 'completed'"
        eventually(lambda: Warehouse(folder).sql(query).item() >= 2, serve, 600)
    finally:
        serve.send_signal(signal.SIGTERM)
        code = serve.wait(90)
    assert code == 0
    call(landaudit, "report", cwd=folder)
