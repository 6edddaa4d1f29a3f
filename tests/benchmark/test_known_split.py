"""The split where the truth is known, because the true model can be run."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from benchmark.on_arrays import scores_and_evidence, split_from
from benchmark.worlds import TARGETS, Faults, make_world
from projects import copy_study, run_stages

from landaudit.analysis.targets import declared_bins
from landaudit.tasks.benchmark.study import Study
from landaudit.warehouse import Warehouse
from landaudit.warehouse.variables import VARIABLES

SOIL, LATENT_HEAT, STREAMFLOW, SNOW = TARGETS
SOURCES = ("forcing", "parameter", "structure")
ONE_FAULT = {
    "forcing": Faults(forcing=0.4),
    "parameter": Faults(parameters=0.8),
    "structure": Faults(structure=0.6),
    "left_out": Faults(left_out=0.6),
}
TWO_FAULTS = {
    ("structure", "forcing"): Faults(forcing=0.05, structure=0.8),
    ("forcing", "structure"): Faults(forcing=0.2, structure=0.4),
    ("structure", "parameter"): Faults(parameters=0.17, structure=0.8),
    ("parameter", "structure"): Faults(parameters=0.5, structure=0.4),
    ("parameter", "forcing"): Faults(forcing=0.05, parameters=0.7),
    ("forcing", "parameter"): Faults(forcing=0.25, parameters=0.6),
}
OWN_SIZES = {
    (STREAMFLOW, ("structure", "parameter")): Faults(parameters=0.5, structure=0.8),
    (STREAMFLOW, ("parameter", "forcing")): Faults(forcing=0.03, parameters=0.8),
    (STREAMFLOW, ("forcing", "parameter")): Faults(forcing=0.1, parameters=0.8),
    (SNOW, ("structure", "parameter")): Faults(parameters=0.5, structure=0.8),
    (SNOW, ("parameter", "structure")): Faults(parameters=0.8, structure=0.15),
    (SNOW, ("parameter", "forcing")): Faults(forcing=0.015, parameters=0.9),
    (SNOW, ("forcing", "parameter")): Faults(forcing=0.05, parameters=0.7),
}
"""Flow and snow feel the parameters less than soil does. With these, the first source is again the larger,
by up to four times. They were chosen from the true losses alone."""
SEEDS = (21, 22, 23)  # nothing in the method was set on the last
SHORTFALLS = {f"{SNOW}-24h-forcing+parameter-21": "the smaller source is not named"}
WORLDS = [(SOIL, 24), (STREAMFLOW, 24), (SNOW, 24), (LATENT_HEAT, 24), (SOIL, 1), (LATENT_HEAT, 1)]


def cases(worlds, faults, quick):
    """Each world and fault at two seeds. Those in `quick` run by default, on the first world and seed."""
    for seed, (target, hours), fault in product(SEEDS, worlds, faults):
        is_quick = fault in quick and ((target, hours), seed) == (worlds[0], SEEDS[0])
        marks = [] if is_quick else [pytest.mark.long]
        label = fault if isinstance(fault, str) else "+".join(fault)
        if (name := f"{target}-{hours}h-{label}-{seed}") in SHORTFALLS:
            marks.append(pytest.mark.xfail(reason=SHORTFALLS[name], raises=AssertionError))
        yield pytest.param(target, hours, fault, seed, marks=marks, id=name)


def parts_of_what_is_not_noise(row):
    return {source: row[f"{source}_share"] / (1 - row["noise_share"]) for source in SOURCES}


def split_of(target, hours, faults, seed):
    """The split that is found, whose bounds must hold for the truth; and the true losses in nats."""
    size = {"n_sites": 40, "n_years": 4} if hours == 24 else {"n_sites": 30, "n_years": 3}
    world, bins = make_world(seed, target, faults, hours, **size), declared_bins(target, 3600 * hours)
    inputs = world.stations, world.parameters, world.simulated
    row = split_from(*scores_and_evidence(*inputs, bins, kind=VARIABLES[target].kind))
    losses, missing = world.true_losses(bins), row["entropy_nats"] - row["model_nats"]
    truth = {source: nats / missing for source, nats in losses.items()}
    truth["noise"] = 1 - sum(truth.values())
    print(f"\n{target} {hours} h {faults} seed {seed}: named {row['named']}, shown {row['shown']}")
    for name, share in truth.items():
        print(f"  {name}: true {share:.2f}, found {row[f'{name}_share']:.2f} ≥{row[f'{name}_share_low']:.2f}")
    for name, share in truth.items():  # the truth is itself measured, to about a hundredth
        assert row[f"{name}_share_low"] - 0.01 <= share <= row[f"{name}_share_high"] + 0.01, name
    assert sum(row[f"{name}_share"] for name in (*truth, "unresolved")) == pytest.approx(1)
    return row, losses


@pytest.mark.parametrize(("target", "hours", "fault", "seed"), [*cases(WORLDS, ONE_FAULT, quick=SOURCES)])
def test_one_wrong_source_gets_the_blame(target, hours, fault, seed):
    row, _ = split_of(target, hours, ONE_FAULT[fault], seed)
    source, parts = fault if fault in SOURCES else "structure", parts_of_what_is_not_noise(row)
    print("  of what is not noise:", {name: round(part, 2) for name, part in parts.items()})
    assert row["named"] == [source] and row["leader"] == source
    assert parts.pop(source) >= 0.7
    assert max(parts.values()) <= 0.15


@pytest.mark.parametrize(("target", "hours", "sources", "seed"), [*cases(WORLDS[:3], TWO_FAULTS, quick=())])
def test_two_wrong_sources_are_both_named_in_order(target, hours, sources, seed):
    row, losses = split_of(target, hours, OWN_SIZES.get((target, sources), TWO_FAULTS[sources]), seed)
    assert set(row["named"]) == set(sources)
    if losses[sources[0]] >= 2 * losses[sources[1]]:
        assert row["named"] == list(sources)
    assert row["leader"] in (max(losses, key=losses.get), None)


@pytest.mark.parametrize(
    ("target", "hours", "sensor", "seed"),
    [*cases(WORLDS[:5], ("noisy", "drifting", "replaced"), quick=("drifting",))],
)
def test_a_bad_sensor_alone_names_no_source(target, hours, sensor, seed):
    row, _ = split_of(target, hours, Faults(sensor=sensor), seed)
    assert row["named"] == [] and row["leader"] is None


@pytest.mark.long
@pytest.mark.parametrize(
    ("truth", "model", "target"),
    [
        ("noah-2.8", "noah-mp", SOIL),
        ("noah-mp", "noah-2.8", SOIL),
        ("noah-2.8", "noah-mp", "soil_moisture_100cm"),
        ("noah-mp", "noah-2.8", "soil_moisture_100cm"),
    ],
)
def test_one_noah_as_the_truth_leaves_forcing_and_parameters_unblamed(
    real_data, tmp_path, truth, model, target
):
    """On real weather. The model is given the truth's own parameters, so only its structure is wrong."""
    assert not run_stages(copy_study(real_data, "scan", tmp_path), "ingest").problems
    warehouse, rng = Warehouse(tmp_path), np.random.default_rng(0)
    study = Study.open(warehouse.snapshot(), warehouse.project, target, "station-weather")
    whole = study.read(study.sites)
    stations = [
        replace(station, observed=station.observed * 0 + y + rng.normal(0, 0.008, len(y)))
        for station, y in whole.paired(truth)
    ]
    parameters = study.parameters(warehouse.project.models[truth].parameters)
    row = split_from(
        *scores_and_evidence(stations, parameters, whole.simulated(model), study.bins, kind="soil")
    )
    parts = parts_of_what_is_not_noise(row)
    print(truth, target, row["named"], row["noise_share"], row["unresolved_share"], parts)
    assert parts["forcing"] <= 0.2 and parts["parameter"] <= 0.2
    assert set(row["named"]) <= {"structure"}


@pytest.mark.long
def test_snow_17_as_the_truth_leaves_vics_forcing_and_parameters_unblamed(real_data, tmp_path):
    """On real weather, with a truth that has cold content and held water, which the fitted stores lack."""
    with (copy_study(real_data, "snow", tmp_path) / "landaudit.toml").open("a") as file:
        file.write('\n[models.on-nldas]\nrun = "sac-sma"\nforcing = "nldas"\n')
    assert not run_stages(tmp_path, "ingest", "simulate").problems
    warehouse, rng = Warehouse(tmp_path), np.random.default_rng(0)
    study = Study.open(warehouse.snapshot(), warehouse.project, SNOW, "nldas")
    whole = study.read(study.sites)
    stations = [
        replace(station, observed=np.maximum(station.observed * 0 + rng.normal(y, 2 + 0.07 * np.abs(y)), 0))
        for station, y in whole.paired("on-nldas")
    ]
    inputs = stations, study.parameters("terrain"), whole.simulated("nldas-vic")
    row = split_from(*scores_and_evidence(*inputs, study.bins, kind="snow"))
    parts = parts_of_what_is_not_noise(row)
    print(row["named"], row["noise_share"], row["unresolved_share"], parts)
    assert parts["forcing"] <= 0.2 and parts["parameter"] <= 0.2
    assert set(row["named"]) <= {"structure"}
