"""Scores and verdicts of series that are held in memory. Each table is worked out when it is first read."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import duckdb
import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from ..lib.benchmark.assessment import Assessment, fit_cycles, paired_columns
from ..lib.benchmark.bins import Bins
from ..lib.benchmark.folds import site_groups
from ..lib.benchmark.intervals import independent_units
from ..lib.benchmark.skill import MOMENTS, implausibility, moments, skill_scores
from ..lib.benchmark.station import Station
from ..lib.monitoring.verdict import mean_change
from ..warehouse.errors import UsageError, suggest
from ..warehouse.pairing import Steps
from ..warehouse.project.monitoring import Verdicts
from ..warehouse.reader import DUCKDB_SETTINGS, as_frame
from ..warehouse.tables.benchmark import MONTHLY_SCORES
from ..warehouse.tables.inputs import SITES
from ..warehouse.tables.monitoring import COMPARISON_METRICS, COMPARISONS, OUTPUT_GAPS, RANKING
from ..warehouse.tables.patterns import DIURNAL_CYCLES, FLOW_DURATION, SEASONAL_CYCLES, SNOW_SEASONS
from .comparison import Comparison, as_table, comparison_of
from .gaps import Gaps, gaps_at, own_spans
from .judging import Judge, Row, estimate_columns
from .pairs import as_pairs, by_month
from .ranking import rank_versions
from .shared_steps import month_numbers, site_numbers
from .targets import declared_bins

MEDIANS = ("bias", "rmse", "correlation", "kge", "nse", "std_ratio")
"""The scores that a summary gives as medians over the stations."""

_NEAR_DEGREES = 0.25
_THREADS = 2


class Network(NamedTuple):
    """One variable of one dataset, at the benchmark's step."""

    steps: Mapping[str, Steps]
    """By station."""
    impossible: Mapping[str, np.ndarray]
    """By station, a time within each impossible value. Such values are NaN in `steps`."""
    stated_end: int | None = None
    """The last time that a file states, though it may give no value there."""


@dataclass(eq=False, repr=False)
class Scores:
    observed: Mapping[str, Network]
    """By target."""
    simulated: Mapping[str, Mapping[str, Network]]
    """By version and target. The first version is the baseline."""
    step_seconds: int
    places: Mapping[str, Sequence] = field(default_factory=dict)
    """What is known of the stations, as columns of `sites`."""
    notes: list[str] = field(default_factory=list)
    """What was left out or assumed."""
    bin_width: float | None = None
    settings: Verdicts = field(default_factory=Verdicts)

    @property
    def baseline(self) -> str:
        return next(iter(self.simulated))

    @cached_property
    def skill(self) -> pl.DataFrame:
        """The usual scores, by version, target and station."""
        keys, sums = [], []
        for model, target in self._subjects():
            for site, observed, y in self._paired(model, target):
                keys.append((model, target, site))
                sums.append(moments(observed.values[target], y))
        n, *means = np.reshape(sums, (-1, 6)).T
        columns = dict(zip(("model", "target", "site"), map(list, zip(*keys, strict=True)), strict=False))
        scores = skill_scores(dict(zip(MOMENTS, means, strict=False)))
        table = pl.DataFrame({**columns, "n": n.astype(np.int64), **scores}, nan_to_null=True)
        return table if n.all() else table.filter(pl.col("n") > 0)

    @cached_property
    def summary(self) -> pl.DataFrame:
        """By version and target: the information with its interval, and the median station's skill."""
        rows = []
        for (model, target), its in self.monthly_scores.partition_by("model", "target", as_dict=True).items():
            n, site = its["n"].to_numpy(), site_numbers(its["site"])
            unit, counts = independent_units(site, month_numbers(its["month"])), np.bincount(site, n)
            row: Row = {"model": model, "target": target, "n": int(n.sum()), "n_sites": len(counts)}
            for name in ("model_nats", "anomaly_nats"):
                row |= estimate_columns(
                    name, map(float, mean_change(its[name].to_numpy(), n, unit, is_coupled=True))
                )
            means = {name: np.bincount(site, n * its[name].to_numpy()) / counts for name in MOMENTS}
            skill = self.skill.filter(model=model, target=target)
            rows.append(
                row
                | {name: skill[name].median() for name in MEDIANS}
                | {"warning": implausibility(means, counts)}
            )
        return pl.DataFrame(rows, schema_overrides={"warning": pl.String}, infer_schema_length=None).fill_nan(
            None
        )

    @property
    def verdicts(self) -> pl.DataFrame:
        """Each version against the first, as in the view `comparisons`."""
        return pl.concat([as_table(COMPARISONS, []), *(its.verdicts for its in self._against_baseline)])

    @property
    def metrics(self) -> pl.DataFrame:
        """The tests behind the verdicts, as in the view `comparison_metrics`."""
        return pl.concat([as_table(COMPARISON_METRICS, []), *(its.metrics for its in self._against_baseline)])

    @cached_property
    def ranking(self) -> pl.DataFrame:
        """As the view `ranking`."""
        models = list(self.simulated)
        return as_table(
            RANKING, [row for t in self.observed for row in rank_versions(self._judge, t, models)]
        )

    @cached_property
    def gaps(self) -> pl.DataFrame:
        """As the view `output_gaps`."""
        judge = self._judge
        found = (
            judge.gaps_of(*key).summary(*key, judge.n_scored[key], self.settings) for key in self._subjects()
        )
        return as_table(OUTPUT_GAPS, [row for its in found for row in its])

    def compare(self, old: str, new: str, *, where: bool = True) -> Comparison:
        """Any two versions. With `where`, also the changes by station, season and extremes."""
        for name in {old, new} - self.simulated.keys():
            raise UsageError(f"There is no version {name!r}; {suggest(name, self.simulated)}.")
        return comparison_of(self._judge, old, new, where=where)

    def sql(self, text: str) -> pl.DataFrame:
        """A query on `pairs`, `monthly_scores` and `sites`, or on the patterns, such as `snow_seasons`."""
        return as_frame(self._judge.connection.sql(text))

    @cached_property
    def pairs(self) -> pl.DataFrame:
        """Every scored step, as in the view `pairs`."""
        # The matrices are small, so threads do better to take a version each than to share every product.
        with threadpool_limits(1), ThreadPoolExecutor(_THREADS) as threads:
            subjects = zip(*self._subjects(), strict=True)
            return pl.concat(threads.map(self._score, *subjects))

    @cached_property
    def monthly_scores(self) -> pl.DataFrame:
        return MONTHLY_SCORES.conform(by_month(self.pairs))

    @cached_property
    def sites(self) -> pl.DataFrame:
        names = pl.DataFrame({"site": sorted({site for its in self.observed.values() for site in its.steps})})
        return SITES.conform(
            names.join(pl.DataFrame(self.places), on="site", how="left") if self.places else names
        )

    def _subjects(self) -> list[tuple[str, str]]:
        return [(model, t) for t in self.observed for model, its in self.simulated.items() if t in its]

    def _paired(self, model: str, target: str) -> Iterator[tuple[str, Steps, np.ndarray]]:
        output = self.simulated[model][target].steps
        for site, observed in self.observed[target].steps.items():
            if site in output:
                yield site, observed, output[site].on(observed, target)

    def _score(self, model: str, target: str) -> pl.DataFrame:
        stations, grids, cycles, tables, ends = [], self.observed[target].steps, {}, {}, {}
        for site, grid, y in sorted(self._paired(model, target), key=lambda its: its[0]):
            station = Station(site, self.step_seconds, grid.local_seconds, {}, grid.values[target])
            if len(rows := station.paired_with(y)):
                stations.append(station)
                cycles[site], ends[site] = fit_cycles(station, y), grids[site].end_seconds[rows]
                tables[site] = paired_columns(station, y, cycles[site])
        places = self._crowded_places
        crowded = [station for station in stations if station.name in places]
        groups = {site: site for site in tables} | (site_groups(crowded, places) if crowded else {})
        assessment = Assessment.fit(tables, cycles, groups, self._bins[target])
        scored = {
            site: its | assessment.score(site, its) | {"time": ends[site]} for site, its in tables.items()
        }
        return as_pairs(scored, model, target)

    @cached_property
    def _crowded_places(self) -> dict[str, Any]:
        """Of the stations that have another nearby. Only those can be held out together."""
        placed = self.sites["site", "latitude", "longitude"].drop_nulls()
        both = placed["latitude", "longitude"].to_numpy()
        is_crowded = [(np.abs(both - here).max(1) < _NEAR_DEGREES).sum() > 1 for here in both]
        return placed.filter(pl.Series(is_crowded, dtype=pl.Boolean)).rows_by_key("site", unique=True)

    @cached_property
    def _bins(self) -> dict[str, Bins]:
        return {
            target: (Bins(self.bin_width) if self.bin_width else declared_bins(target, self.step_seconds))
            or Bins.suited_to(its.values[target] for its in network.steps.values())
            for target, network in self.observed.items()
        }

    @cached_property
    def _judge(self) -> Judge:
        connection = duckdb.connect(config=DUCKDB_SETTINGS)
        connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
        for name in ("pairs", "monthly_scores", "sites"):
            connection.register(name, getattr(self, name).to_arrow())
        for view in (SEASONAL_CYCLES, DIURNAL_CYCLES, FLOW_DURATION, SNOW_SEASONS):
            connection.execute(f"create temporary view {view.name} as {view.sql}")
        return Judge(connection, self.settings, self.step_seconds, self._gaps_of, self._bins)

    def _gaps_of(self, model: str, target: str) -> Gaps:
        output, observed, stated = self.simulated[model][target], self.observed[target].steps, {}
        impossible = {site: output.impossible.get(site, np.empty(0, int)) for site in output.steps}
        for site, grid in output.steps.items():
            if len(times := np.append(grid.end_seconds[np.isfinite(grid.values[target])], impossible[site])):
                stated[site] = int(times.min()), int(times.max())
        spans = own_spans(stated, output.stated_end)
        found = [
            gaps_at(s, observed[s], output.steps[s], spans[s], impossible[s]) for s in spans if s in observed
        ]
        return Gaps.of(found, spans)

    @cached_property
    def _against_baseline(self) -> list[Comparison]:
        return [self.compare(self.baseline, model, where=False) for model in list(self.simulated)[1:]]
