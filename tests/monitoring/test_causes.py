import polars as pl
import pytest

from landaudit.analysis.causes import Lineage
from landaudit.warehouse.project import load_project
from landaudit.warehouse.tables.inputs import PARAMETERS
from landaudit.warehouse.writer import open_writer

VERSIONS = {
    "old": ("f1", "p1", "s1"),
    "rerun": ("f1", "p1-copy", "s1"),
    "forced": ("f2", "p1", "s1"),
    "tuned": ("f2", "p2", "s1"),
    "new": ("f2", "p2", "s2"),
    "plain": ("f1", "p1", None),
    "plain-forced": ("f2", "p1", None),
    "bare": ("f1", None, None),
    "bare-too": ("f1", None, None),
    "coded": ("f1", None, "s3"),
    "coded-too": ("f1", None, "s3"),
    "coded-forced": ("f2", None, "s3"),
    "stock": ("f1", None, "s4", "default"),
    "calibrated": ("f1", None, "s4", "calibrated"),
    "old-calibrated": ("f1", "p1", "s1", "calibrated"),
}


@pytest.fixture(scope="module")
def lineage(tmp_path_factory):
    folder, values = tmp_path_factory.mktemp("lineage"), {"p1": 1.0, "p1-copy": 1.0, "p2": 2.0}
    sections = [f'[forcing.{name}]\npath = "x"' for name in ("f1", "f2")]
    sections += [f'[parameters.{name}]\npath = "x"' for name in values]
    for name, labels in VERSIONS.items():
        keys = zip(("forcing", "parameters", "structure", "parameter_label"), labels, strict=False)
        sections += [f'[models.{name}]\npath = "x"', *(f'{key} = "{label}"' for key, label in keys if label)]
    (folder / "landaudit.toml").write_text("\n".join(sections))
    project = load_project(folder)
    with open_writer(project) as writer:
        rows = {"dataset": list(values), "site": "A", "parameter": "b", "value": list(values.values())}
        writer.append(PARAMETERS, pl.DataFrame(rows))
        return Lineage(writer, project)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("old", "forced", "forcing"),
        ("rerun", "forced", "forcing"),
        ("forced", "tuned", "parameters"),
        ("tuned", "new", "structure"),
        ("old", "plain", "structure"),
        ("plain", "plain-forced", "not separable"),
        ("old", "rerun", "not separable"),
        ("bare", "bare-too", "not separable"),
        ("bare", "coded", "not separable"),
        ("coded", "coded-too", "not separable"),
        ("coded", "coded-forced", "forcing"),
        ("stock", "calibrated", "parameters"),
        ("old", "old-calibrated", "parameters"),
    ],
)
def test_the_cause_is_what_differs(lineage, old, new, cause):
    assert lineage.cause(old, new, [old, new]).cause == cause


def test_what_is_not_declared_is_said_to_be_unknown(lineage):
    note = lineage.cause("bare", "bare-too", VERSIONS).note
    assert "not known" in note
    assert "`parameter_label`" in note
    assert "`structure`" in note
    assert "parameters, which neither declares" in lineage.cause("coded", "coded-forced", ()).note


def test_several_causes_are_separated_through_other_versions(lineage):
    cause = lineage.cause("old", "new", VERSIONS)
    assert cause.cause == "several"
    assert cause.steps == (
        ("forcing", "old", "forced"),
        ("parameters", "forced", "tuned"),
        ("structure", "tuned", "new"),
    )


def test_without_a_step_the_missing_run_is_named(lineage):
    cause = lineage.cause("old", "new", VERSIONS.keys() - {"tuned", "plain-forced"})
    assert cause.cause == "not separable"
    assert cause.note.endswith("run the code of 'forced' with parameters 'p2'.")
    assert "give both one label" in lineage.cause("plain", "plain-forced", ()).note
