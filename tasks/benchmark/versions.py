"""Tasks that set versions beside the held-out predictions: for their histograms, and for their scores."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from ...lib.benchmark.assessment import Assessment, Case, Columns, Predictors
from ...lib.benchmark.inputs import forcing_inputs, transferable_inputs
from ...lib.benchmark.per_site import SiteRegression
from ...lib.benchmark.pooled import Parameters, PooledRegression
from ...lib.benchmark.station import Station, months, spread
from ...warehouse.files import StoredFile, write_files
from ...warehouse.pairing import Steps, as_times
from ...warehouse.tables.benchmark import MONTHLY_SCORES, PAIRS, SCORES
from ..runtime import task
from .study import Study

_NATS_STEP = 2**-10  # a row's score needs no more digits, and the rest would not compress


@dataclass(frozen=True, eq=False)
class Batch:
    """Some stations, with the regressions that never see a version."""

    at_site: Mapping[str, SiteRegression]
    pooled: Mapping[str, PooledRegression]
    """By parameter set."""
    parameters: Mapping[str, Mapping[str, Parameters]]
    """By parameter set and site."""
    parameter_set: Mapping[str, str | None]
    """By version."""

    def cases(self, station: Station, simulated: Mapping[str, np.ndarray]) -> Iterator[tuple[str, Case]]:
        """Each version in `simulated` at this station. They share the predictions."""
        site, rows = station.name, station.usable
        own = self.at_site[site].predict(station, forcing_inputs(station, rows))
        shared: dict[str | None, tuple[Columns, np.ndarray | None]] = {None: (own, None)}
        for model, y in simulated.items():
            if (name := self.parameter_set[model]) and name not in shared:
                x, _ = transferable_inputs(station, self.parameters[name][site], rows)
                shared[name] = own | self.pooled[name].predict(site, x), x
            yield model, Case(station, y, *shared[name])


@task(name="sample versions' steps")
def tabulate_versions(
    study: Study, batch: Batch, predictors: Mapping[str, Predictors], fractions: Mapping[str, float]
) -> dict[str, list[Columns]]:
    """For each version's histograms, an even fraction of its steps at each station."""
    some, seed = study.read(batch.at_site), study.project.benchmark.seed
    outputs = {model: some.simulated(model) for model in predictors}
    tables: dict[str, list[Columns]] = {model: [] for model in predictors}
    for station in some.stations:
        # Only versions with the same steps share predictions, whose last digit depends on the rows around.
        by_steps: dict[bytes, dict[str, np.ndarray]] = {}
        for model, y in _at(station, outputs).items():
            rows = station.usable
            if fractions[model] < 1:
                rows = station.paired_with(y)
                rows = spread(rows, math.ceil(fractions[model] * len(rows)), seed)
            by_steps.setdefault(rows.tobytes(), {})[model] = y
        for steps, simulated in by_steps.items():
            for model, case in batch.cases(station.observed_only(np.frombuffer(steps, np.intp)), simulated):
                tables[model].append(predictors[model].columns(case))
    return tables


@task(name="score versions")
def score_versions(
    study: Study, batch: Batch, assessments: Mapping[str, Assessment], first_month: date, recent_month: date
) -> tuple[list[StoredFile], pl.DataFrame]:
    """Write these stations' files of `pairs`, and return them with their rows of `monthly_scores`.

    Months from `recent_month` on get files of their own, which are all that a daily run then rewrites.
    """
    some = study.read(batch.at_site)
    outputs = {model: some.simulated(model) for model in assessments}
    scored: dict[str, list[Columns]] = {}
    for number, station in enumerate(some.stations):
        if not (simulated := _at(station, outputs)):
            continue
        for model, case in batch.cases(station, simulated):
            is_split = not study.project.models[model].assimilates
            rows = _score(case, assessments[model], some.grids[station.name], is_split)
            rows["is_forward"] = rows.pop("local_seconds") > batch.at_site[station.name].last_seconds
            scored.setdefault(model, []).append(rows | {"site": np.full(len(case.rows), number, np.int32)})
    files, monthly = [], [MONTHLY_SCORES.conform()]
    for model in list(scored):
        pairs = _as_pairs(scored.pop(model), [station.name for station in some.stations])
        pairs = PAIRS.conform(pairs.with_columns(model=pl.lit(model), target=pl.lit(study.target)))
        pairs = pairs.filter(pl.col("month") >= first_month)
        is_recent = pl.col("month") >= recent_month
        for part in (pairs.filter(~is_recent), pairs.filter(is_recent)):
            files += write_files(study.snapshot, PAIRS, part)
        monthly.append(MONTHLY_SCORES.conform(by_month(pairs)))
    return files, pl.concat(monthly)


def _at(station: Station, outputs: Mapping[str, Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {model: its[station.name] for model, its in outputs.items() if station.name in its}


def _score(case: Case, assessment: Assessment, grid: Steps, is_split: bool) -> Columns:
    table, folds = assessment.predictors.columns(case), assessment.predictors.time_folds
    scores = assessment.score(table) if folds is None or len(folds) > 1 else {}
    if not is_split:  # its output is no function of forcing and parameters alone
        scores = {
            name: nats for name, nats in scores.items() if name not in ("forcing_nats", "parameter_nats")
        }
    return {
        "time": grid.end_seconds[case.rows],
        "month": months(table["local_seconds"]).astype("datetime64[M]").astype("datetime64[D]"),
        "is_wet": grid.on(grid, "precipitation")[case.rows].astype(np.float32),
        "simulated": table["model"],
        "site_prediction": table["station regression"],
        **{
            name: table[name]
            for name in ("local_seconds", "observed", "observed_anomaly", "simulated_anomaly")
        },
        **scores,
    }


def _as_pairs(parts: list[Columns], sites: list[str]) -> pl.DataFrame:
    columns = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    return pl.DataFrame(columns).with_columns(
        (pl.col("^.*_nats$") / _NATS_STEP).round() * _NATS_STEP,
        site=pl.Series(sites).gather(columns["site"]),
        time=as_times(columns["time"]),
        is_wet=pl.col("is_wet").fill_nan(None) > 0,
    )


def by_month(pairs: pl.DataFrame) -> pl.DataFrame:
    """Rows of `monthly_scores`."""
    means = {name: pl.col(name).cast(pl.Float64) for name in SCORES}
    for kind in ("", "_anomaly"):
        z, y = (pl.col(f"{side}{kind}").cast(pl.Float64) for side in ("observed", "simulated"))
        means |= {f"observed{kind}": z, f"simulated{kind}": y, f"cross{kind}": z * y}
        means |= {f"observed{kind}_squared": z * z, f"simulated{kind}_squared": y * y}
    blocks = pairs.lazy().group_by("model", "target", "site", "month", "is_forward", maintain_order=True)
    averaged = blocks.agg(n=pl.len(), **{name: value.mean() for name, value in means.items()})
    # This engine sums in a fixed order, so that a rerun gives the same digits.
    return averaged.collect(engine="in-memory")
