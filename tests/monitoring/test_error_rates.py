"""How often verdicts and loss-of-skill alerts are wrong. Run with `-m long -s` to see the figures."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from monitoring.synthetic import equal_twins, score_pair, steady_panel, twin_pairs, until, verdicts
from projects import copy_study, run_stages

from landaudit.analysis import evaluate
from landaudit.analysis.comparison import compare
from landaudit.analysis.shared_steps import SharedSteps, month_numbers, site_numbers
from landaudit.analysis.targets import declared_bins
from landaudit.lib.monitoring.loss import find_loss
from landaudit.lib.monitoring.trends import MonthlyMeans, strongest_loss
from landaudit.lib.monitoring.verdict import measure
from landaudit.lib.twin import VERSIONS, generate
from landaudit.warehouse import Warehouse

pytestmark = pytest.mark.long

NO_CHANGE = "no detectable change"
ONSET = date(2013, 7, 1)
MARGINS = {"reference_nats": 0.03, "reference_anomaly_nats": 0.03, "rmse": np.log(1.05)}


def add_version(folder, name, rows):
    rows.write_parquet(folder / f"{name}.parquet")
    with (folder / "landaudit.toml").open("a") as file:
        file.write(f'\n[models.{name}]\npath = "{name}.parquet"\nforcing = "station-weather"\n')


@pytest.fixture(scope="module")
def studies(real_data, tmp_path_factory):
    """Each real study, run on first use. `scan` gains three versions with a fault from `ONSET` on."""
    root = tmp_path_factory.mktemp("studies")

    def study(name):
        if (folder := root / name).exists():
            return Warehouse(folder)
        copy_study(real_data, name, folder)
        if name == "scan":
            rows, y = pl.read_parquet(folder / "noah-mp.parquet").sort("site", "date"), pl.col("^soil.*$")
            noise = pl.Series(np.random.default_rng(0).normal(0, 0.04, len(rows)))
            faults = {"wetter": y + 0.05, "late": y.shift(30).over("site"), "noisy": (y + noise).clip(0, 1)}
            for version, faulty in faults.items():
                planted = pl.when(pl.col("date") >= ONSET).then(faulty).otherwise(y)
                add_version(folder, version, rows.with_columns(planted))
        assert not run_stages(folder, "ingest", "benchmark", "monitor").problems
        return Warehouse(folder)

    return study


@pytest.mark.parametrize(("n_sites", "n_years"), [(30, 2), (10, 2), (5, 2), (3, 2), (1, 2), (1, 6)])
def test_equally_good_twins_seldom_get_a_verdict(n_sites, n_years):
    false, holds_zero = [], []
    for pairs, widths in equal_twins(range(1000, 1020), n_sites, n_years):
        false.append(set(verdicts(pairs, widths)) != {NO_CHANGE})
        holds_zero += [
            (change.low <= 0) & (change.high >= 0) for change in (measure(p).change for p in pairs)
        ]
    coverage = np.mean(holds_zero, axis=0)
    print(
        f"\ntwin, {n_sites} stations, {n_years} years: {sum(false)} false of {len(false)}; held: {coverage}"
    )
    assert np.mean(false) <= 0.05
    assert coverage.min() >= 0.9


def test_every_planted_difference_is_found_in_every_twin():
    for seed in range(5):
        twin = generate(seed, 30, 3)
        for name, version in VERSIONS.items():
            if version.expected:
                found = verdicts(*twin_pairs(twin, twin.simulated["baseline"], twin.simulated[name]))
                assert found == [version.expected[0]] * 2, (seed, name)


def shared_steps(warehouse, old, new):
    snapshot, step = warehouse.snapshot(), warehouse.project.benchmark.step_seconds
    targets = snapshot.sql("select distinct target from monthly_scores order by 1")["target"]
    return [
        SharedSteps(snapshot.connect(), old, new, target, step, declared_bins(target, step))
        for target in targets
    ]


def real_rows(folder, target, old, new):
    """The observations and two versions, thinned to save time."""

    def read(name):
        rows = pl.read_parquet(folder / f"{name}.parquet")
        values = pl.col(target).cast(pl.Float64).fill_nan(None).alias(name)
        return rows.rename({"date": "time"}, strict=False).select("site", "time", values)

    rows = read("observations").join(read(old), on=["site", "time"]).join(read(new), on=["site", "time"])
    rows = rows.drop_nulls().sort("site", "time")
    return rows.gather_every(23 if folder.name == "towers" else 1 + len(rows) // 30_000)


@pytest.mark.parametrize(
    ("study", "targets", "old", "new"),
    [
        ("scan", ["soil_moisture_10cm", "soil_moisture_100cm"], "noah-2.8", "noah-mp"),
        ("towers", ["soil_moisture_10cm", "latent_heat"], "noah-2.8", "noah-mp"),
        ("towers", ["soil_moisture_10cm", "latent_heat"], "noah-mp", "noah-mp-jarvis"),
    ],
)
def test_swapping_real_versions_by_station_seldom_gives_a_verdict(real_data, study, targets, old, new):
    """A coin says which version each side gets at each station, so neither side is the better one."""
    rows = [real_rows(real_data / "studies" / study, target, old, new) for target in targets]
    names, rng = rows[0]["site"].unique().sort(), np.random.default_rng(1)
    bins, false, holds_zero = [declared_bins(target, 86_400) for target in targets], [], []
    for _ in range(200):
        swapped, pairs = names.filter(rng.random(len(names)) < 0.5).to_list(), []
        for its, own in zip(rows, bins, strict=True):
            time, z, a, b = (its[name].to_numpy() for name in its.columns[1:])
            turn = its["site"].is_in(swapped).to_numpy()
            pairs.append(
                score_pair(
                    site_numbers(its["site"]), time, z, np.where(turn, b, a), np.where(turn, a, b), own
                )
            )
        false.append(set(verdicts(pairs, bins)) != {NO_CHANGE})
        holds_zero.append(
            [(change.low <= 0) & (change.high >= 0) for change in (measure(p).change for p in pairs)]
        )
    coverage = np.mean(holds_zero, axis=0).round(2).tolist()
    print(f"\n{study}, {old} and {new}: {sum(false)} false of {len(false)}; held: {coverage}")
    assert np.mean(false) <= 0.05


@pytest.mark.parametrize(("study", "target"), [("scan", "soil_moisture_10cm"), ("towers", "latent_heat")])
def test_noise_around_each_stations_mean_is_worse_than_noah(real_data, study, target):
    observed, noah = (
        pl.read_parquet(real_data / "studies" / study / f"{name}.parquet")
        for name in ("observations", "noah-2.8")
    )
    z, draws = pl.col(target), pl.Series(np.random.default_rng(0).normal(size=len(observed)))
    noise = observed.with_columns(z.mean().over("site") + z.std().over("site") * draws)
    result = evaluate(observed, {"noah": noah, "noise": noise}, variable=target)
    assert result.metrics.filter(metric="absolute_bias")["change_high"].item() < 0
    assert result.verdicts["verdict"].item() == "worse"


def test_bondville_finds_the_faulty_version_and_wrong_scales(real_data, tmp_path):
    folder = copy_study(real_data, "bondville", tmp_path)
    # It runs a quarter too high, so that halving it leaves the RMSE as it was.
    rows = pl.read_csv(folder / "noah-2.7.1.csv.gz", infer_schema_length=None)
    factors = {"negated": -1, "tenth": 0.1, "raised": 1.5, "doubled": 2}
    for name, factor in factors.items():
        add_version(folder, name, rows.select("site", "time", pl.col("latent_heat") * factor))
    run_stages(folder, "ingest", "benchmark")
    warehouse = Warehouse(folder)
    for name in ("noah-gfs", *factors):
        for old, new, expected in (("noah-2.7.1", name, "worse"), (name, "noah-2.7.1", "better")):
            found = compare(warehouse.snapshot(), warehouse.project, old, new).verdicts
            assert found.filter(target="latent_heat")["verdict"].item() == expected, (old, new)
    # Its soil moisture has twice the RMSE, which one station and year cannot prove.
    soil = warehouse.compare("noah-2.7.1", "noah-gfs").verdicts.filter(target="soil_moisture_10cm")
    assert soil["advice"].item().startswith("Be careful with noah-gfs")


def replay(warehouse, model, baseline):
    """Each loss that would have been raised, had the stored scores ended in each month in turn."""
    step = warehouse.project.benchmark.step_seconds
    for shared in shared_steps(warehouse, baseline or model, model):
        for last in shared.stored["month"].unique().sort():
            blocks = shared.stored.filter(pl.col("month") <= last)
            keys = (
                site_numbers(blocks["site"]),
                month_numbers(blocks["month"]),
                blocks["n"].to_numpy() * step / 86_400,
            )
            old, new = (
                MonthlyMeans(
                    *keys, {name[4:]: blocks[name].to_numpy() for name in blocks.columns if name[:4] == side}
                )
                for side in ("old_", "new_")
            )
            if found := strongest_loss(
                new, old if baseline else None, declared_bins(shared.target, 86_400), MARGINS, 3
            ):
                yield shared.target, np.datetime64(last, "M"), np.datetime64(found[1].onset, "M")


@pytest.mark.parametrize("study", ["scan", "towers"])
def test_replaying_real_versions_raises_no_loss(studies, study):
    for model, baseline in (("noah-2.8", None), ("noah-mp", None), ("noah-mp", "noah-2.8")):
        assert list(replay(studies(study), model, baseline)) == []


@pytest.mark.parametrize("model", ["wetter", "late", "noisy"])
@pytest.mark.parametrize("baseline", ["noah-2.8", None])
def test_replaying_scan_finds_a_planted_fault(studies, model, baseline):
    first = {}
    for target, month, onset in replay(studies("scan"), model, baseline):
        first.setdefault(target, (str(month), str(onset)))
    print(f"\n{model} against {baseline}: first raised, and onset named: {first}")
    raised, onset = map(np.datetime64, first["soil_moisture_10cm"])
    assert raised >= np.datetime64(ONSET, "M")
    assert abs(onset - np.datetime64(ONSET, "M")) <= 2


def test_scan_raises_no_loss_as_it_arrives(real_data, tmp_path):
    """Whole runs, which know only the past: a few early states, then month after month."""
    folder = copy_study(real_data, "scan", tmp_path)
    observed = pl.read_parquet(folder / "observations.parquet")
    ends = [date(2011, 4, 1), date(2012, 11, 1), date(2014, 10, 1), *(date(2018, m, 1) for m in range(5, 13))]
    for end in ends:
        observed.filter(pl.col("date") < end).write_parquet(folder / "observations.parquet")
        assert not run_stages(folder, "ingest", "benchmark", "monitor").problems
    warehouse = Warehouse(folder)
    assert warehouse.sql("select max(month) from trends").item() == date(2018, 11, 1)
    assert warehouse.sql("select message from alerts where kind = 'loss of skill'").rows() == []


@pytest.mark.parametrize("n_sites", [1, 20])
def test_steady_synthetic_series_seldom_raise_a_loss_in_six_years_of_looks(n_sites):
    panels = (steady_panel(np.random.default_rng(seed), n_sites) for seed in range(100))
    false = sum(any(find_loss(until(panel, n), 0.03, 3) for n in range(15, 73)) for panel in panels)
    print(f"\n{n_sites} stations: {false} of 100 series ever raised a loss")
    assert false <= 5
