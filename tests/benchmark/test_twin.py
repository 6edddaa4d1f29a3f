"""The split finds what was planted in the synthetic twin experiment, and its intervals cover."""

import numpy as np
import pytest

from landaudit.analysis.targets import declared_bins
from landaudit.lib.benchmark.assessment import Assessment, Case, Predictors, fit_cycles
from landaudit.lib.benchmark.folds import site_folds
from landaudit.lib.benchmark.inputs import forcing_inputs, transferable_inputs
from landaudit.lib.benchmark.per_site import SiteRegression
from landaudit.lib.benchmark.pooled import PooledRegression, Sample
from landaudit.lib.benchmark.split import estimate_split
from landaudit.lib.benchmark.station import DAY, Station
from landaudit.lib.twin import VERSIONS, generate
from landaudit.warehouse import Warehouse

PLANTED = {
    "noisy-forcing": "forcing_share",
    "worse-parameters": "parameter_share",
    "worse-structure": "structure_share",
}
LEVELS = ("entropy_nats", "forcing_nats", "parameter_nats", "model_nats")
SHARES = tuple(PLANTED.values())


def held_out(twin, name, target):
    """The whole method on arrays."""
    version, seconds = VERSIONS[name], twin.days.astype("datetime64[s]").astype(int) + DAY // 2
    stations = [
        Station(str(i), DAY, seconds, {k: v[i] for k, v in twin.forcing[version.forcing].items()}, observed)
        for i, observed in enumerate(twin.observed[target])
    ]
    table = twin.parameters[version.parameters]
    parameters = {s.name: {k: np.atleast_1d(v[i]) for k, v in table.items()} for i, s in enumerate(stations)}
    groups = {s.name: s.name for s in stations}
    outputs = list(zip(stations, twin.simulated[name][target], strict=True))
    blind = Sample.join([Sample.of(s, parameters[s.name], len(stations)) for s in stations])
    pooled = PooledRegression.fit(blind, site_folds(groups))
    sample = Sample.join([Sample.of(s, parameters[s.name], len(stations), simulated=y) for s, y in outputs])
    predictors = Predictors.fit(groups, seconds, {s.name: fit_cycles(s, y) for s, y in outputs}, sample)
    tables = []
    for s, simulated in outputs:
        x, _ = transferable_inputs(s, parameters[s.name], s.usable)
        predictions = SiteRegression.fit(s).predict(s, forcing_inputs(s, s.usable)) | pooled.predict(
            s.name, x
        )
        tables.append(predictors.columns(Case(s, simulated, predictions, x)))
    scores = list(map(Assessment.fit(predictors, tables, declared_bins(target, 86_400)).score, tables))
    means = {level: np.array([each[level].mean() for each in scores]) for level in LEVELS}
    return estimate_split(means, np.array([len(each["model"]) for each in tables]), np.arange(len(tables)))


@pytest.mark.parametrize(("version", "share"), PLANTED.items())
def test_each_fault_raises_its_own_share_in_the_demo(demo_project, version, share):
    query = f"select model, {share} from efficiencies where target = 'soil_moisture_10cm'"
    shares = dict(Warehouse(demo_project).sql(query).iter_rows())
    assert shares[version] > shares["baseline"]


@pytest.mark.long
@pytest.mark.parametrize("target", ["soil_moisture_10cm", "latent_heat"])
@pytest.mark.parametrize("seed", range(1, 6))
def test_each_fault_raises_its_own_share_whatever_the_seed(seed, target):
    twin = generate(seed)
    baseline = held_out(twin, "baseline", target)
    rises = {
        version: held_out(twin, version, target)[share] - baseline[share]
        for version, share in PLANTED.items()
    }
    print(seed, target, rises)
    assert min(rises.values()) > 0


@pytest.mark.long
@pytest.mark.parametrize("target", ["soil_moisture_10cm", "latent_heat"])
def test_intervals_cover_the_long_run_value(target):
    """The long-run value is the mean over independent worlds of the demo's size.

    The widening of the intervals was measured on other seeds, 100 to 139.
    """
    results = [held_out(generate(seed), "baseline", target) for seed in range(200, 240)]
    coverage = {}
    for name in (*LEVELS, *SHARES):
        value, low, high = np.array([[r[name], r[f"{name}_low"], r[f"{name}_high"]] for r in results]).T
        coverage[name] = np.mean((low <= value.mean()) & (value.mean() <= high))
        print(target, name, coverage[name], value.mean(), value.std(ddof=1), np.mean(high - low) / 4.09)
    assert min(coverage.values()) >= 0.85
