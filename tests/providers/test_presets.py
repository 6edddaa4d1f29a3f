"""The presets, from `landaudit init` to a result, against the stand-ins."""

import json
import re

import pytest
from projects import landaudit, run_stages

from landaudit.cli.commands.init import init
from landaudit.warehouse import Warehouse
from landaudit.warehouse.project import load_project


def point_at(server, folder, start, end, n_stations):
    """Edit a preset as a user would: the addresses, the period and how many stations."""
    path = folder / "landaudit.toml"
    text = re.sub(
        r"(?m)^# base_url = .*", f'base_url = "{server.url}"\nlogin_url = "{server.url}"', path.read_text()
    )
    text = re.sub(r"(?m)^start = .*\n(# )?end = .*", f"start = {start}\nend = {end}", text)
    stations = json.dumps(re.findall(r'"(\d+:\w\w:SCAN)"', text)[:n_stations])
    path.write_text(re.sub(r"(?m)^stations = \[[^]]*]", f"stations = {stations}", text))
    project = load_project(folder)
    sections = [*project.series.values(), *project.parameters.values()]
    assert {section.base_url for section in sections if section.service} == {server.url}


@pytest.mark.parametrize(("preset", "models"), [("scan", 1), ("nldas", 4)])
def test_a_preset_fetches_and_simulates(tmp_path, server, preset, models):
    init(tmp_path, preset)
    point_at(server, tmp_path, "2010-06-01", "2010-06-20", 2)
    assert not run_stages(tmp_path, "ingest", "simulate").problems
    query = "select count(*) from coverage where variable = 'soil_moisture_10cm' and n > 400"
    assert Warehouse(tmp_path).sql(query).item() >= 2 * models
    assert Warehouse(tmp_path).sql("select count(*) from parameters").item() == (preset == "nldas") * 2 * 23


@pytest.mark.long
@pytest.mark.parametrize(
    ("preset", "models"), [("scan", {"sac-sma"}), ("nldas", {"noah", "mosaic", "vic", "sac-sma"})]
)
def test_a_preset_runs_to_a_benchmark(tmp_path, server, preset, models):
    assert landaudit("init", tmp_path, "--preset", preset).returncode == 0
    point_at(server, tmp_path, "2009-01-01", "2011-06-30", 4)
    path = tmp_path / "landaudit.toml"
    path.write_text(path.read_text().replace('step = "1h"', 'step = "1d"'))
    result = landaudit("run", "--project", tmp_path)
    assert result.returncode == 0, result.stderr
    scored = (
        Warehouse(tmp_path).sql("select distinct model, target from efficiencies where n_sites = 4").rows()
    )
    assert set(scored) == {(m, t) for m in models for t in ("soil_moisture_10cm", "soil_moisture_100cm")}
