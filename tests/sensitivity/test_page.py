"""The Sensitivity page, the report and the command name the same parameters, and their remedies work."""

import html
import re

import pytest
from projects import copy_study, run_stages
from sensitivity.test_experiments import delivered

from landaudit.cli.commands.sensitivity import design
from landaudit.cli.sensitivities import show_experiment, show_sensitivities
from landaudit.dashboard.pages.sensitivity import PAGE
from landaudit.dashboard.report import ReportCanvas
from landaudit.dashboard.store import Memory, Store
from landaudit.warehouse import Warehouse


class Drawn(ReportCanvas):
    def __init__(self, folder):
        super().__init__()
        warehouse, self.downloads = Warehouse(folder), []
        PAGE.draw(self, Store(warehouse.project, Memory(warehouse.snapshot())))
        source = "".join(self.pieces)
        self.text = html.unescape(re.sub("<[^>]*>", " ", source.replace("<wbr>", "")))
        self.sections = [html.unescape(its) for its in re.findall("<pre.*?<code>(.*?)</code>", source, re.S)]

    def download(self, rows, name):
        self.downloads.append(rows)


def add(folder, lines):
    with (folder / "landaudit.toml").open("a") as file:
        file.write(f"\n{lines}\n")


def test_the_page_the_download_and_the_command_name_the_same_parameters(tmp_path, capsys):
    delivered(tmp_path, keys='ordered = [["idle", "gain"]]')
    page, snapshot = Drawn(tmp_path), Warehouse(tmp_path).snapshot()
    names = page.downloads[0]["parameter"].to_list()
    assert sorted(names) == ["gain+idle", "hill"]
    assert f"Calibrate first: {', then '.join(names)}" in page.text
    show_sensitivities(snapshot)
    assert ", ".join(names) in capsys.readouterr().out
    show_experiment(snapshot, "basin")
    assert re.findall(r"^ *\d +(\S+) .* selected", capsys.readouterr().out, re.M) == names


def test_one_tower_is_told_why_nothing_is_screened_and_what_to_add(real_data, tmp_path):
    run_stages(copy_study(real_data, "bondville", tmp_path), "ingest", "sensitivity")
    page = Drawn(tmp_path)
    assert "noah-gfs is not screened, because landaudit has only its output" in page.text
    assert "This project has 1 station." in page.text
    add(tmp_path, page.sections[0])
    design("my-model", project=tmp_path)
    assert (tmp_path / "sensitivity/my-model/design.csv").read_text().startswith("run,porosity,rsmin")


@pytest.mark.long
def test_the_remedy_for_one_tower_ends_in_named_parameters(real_data, tmp_path):
    run_stages(copy_study(real_data, "bondville", tmp_path), "ingest", "sensitivity")
    add(tmp_path, Drawn(tmp_path).sections[1])
    assert run_stages(tmp_path, "ingest", "simulate", "sensitivity").problems == []
    assert set(Warehouse(tmp_path).sql("from sensitivity_experiments")["status"]) == {"complete"}
    assert "Calibrate first: " in Drawn(tmp_path).text
