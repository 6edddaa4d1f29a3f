"""Score drought against its references, and compare two versions' droughts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ..lib.drought.percentiles import UNKNOWN, Ranking, rank_together
from ..lib.drought.resampling import Estimate
from ..lib.drought.skill import CATEGORIES, DROUGHT, Dryness, Tally, skill, skill_change, skill_score, tally
from ..warehouse.project import Project
from ..warehouse.project.drought import Drought
from ..warehouse.reader import Snapshot
from ..warehouse.tables.drought import (
    DROUGHT_CATEGORY_SKILL,
    DROUGHT_CHANGES,
    DROUGHT_COMPARISONS,
    DROUGHT_SKILL,
)
from .drought_series import (
    MONITOR,
    OBSERVED,
    REFERENCE_NAMES,
    SEASONS,
    Daily,
    Holdings,
    in_batches,
    read_days,
    read_reference,
)

Row = dict[str, Any]

_BY_CATEGORY = {"detection": "detection", "false_alarm_ratio": "false_alarm_ratio", "skill_score": "heidke"}


def ranking_of(settings: Drought) -> Ranking:
    return Ranking(settings.climatology, settings.window_days, settings.min_years)


def score_drought(
    snapshot: Snapshot, project: Project, dataset: str, target: str
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A dataset's rows of `drought_skill`, and of `drought_category_skill`."""
    holdings, rows, by_category = Holdings(snapshot, project), [], []
    for reference in holdings.references(target):
        if reference == OBSERVED and dataset not in project.models:
            continue
        sample = _Sample(snapshot, project, holdings, [dataset], target)
        if not (tallies := sample.tallies(reference)[0]):
            continue
        found, keys = skill(tallies), {"model": dataset, "target": target, "reference": reference}
        scores = {name: estimate for name, estimate in found.scores.items() if "/" not in name}
        scores |= {name: found.scores[f"{name}/{DROUGHT}"] for name in ("detection", "false_alarm_ratio")}
        sizes = _sizes(tallies) | {"n_spells": found.n_spells}
        rows.append(keys | sizes | _columns(scores) | {"note": sample.note})
        for k in CATEGORIES:
            scores = {column: found.scores[f"{name}/{k}"] for column, name in _BY_CATEGORY.items()}
            by_category.append(keys | {"category": k, "n_reference": found.n_reference[k]} | _columns(scores))
    return DROUGHT_SKILL.conform(pl.DataFrame(rows)), DROUGHT_CATEGORY_SKILL.conform(
        pl.DataFrame(by_category)
    )


def work_out_comparison(
    snapshot: Snapshot, project: Project, old: str, new: str
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows of `drought_changes`, and of `drought_comparisons`."""
    holdings, changes = Holdings(snapshot, project), []
    tests: list[Row] = []
    southern = set(snapshot.sql("select site from sites where latitude < 0")["site"])
    for target in holdings.targets(old, new):
        keys = {"baseline": old, "model": new, "target": target}
        sample = _Sample(snapshot, project, holdings, [old, new], target)
        changes += [keys | row | {"note": sample.note} for row in _changes(sample, southern)]
        for reference in holdings.references(target):
            sample = _Sample(snapshot, project, holdings, [old, new], target)
            test = _test(*sample.tallies(reference))
            tests.append(keys | {"reference": reference} | test | {"note": sample.note})
    n_tests = sum(np.isfinite(test["p_value"]) for test in tests)
    for test in tests:
        test["p_value"] = float(np.minimum(test["p_value"] * n_tests, 1))
        test |= _verdict(test, project)
    return (
        DROUGHT_CHANGES.conform(pl.DataFrame(changes, infer_schema_length=None)),
        DROUGHT_COMPARISONS.conform(pl.DataFrame(tests, infer_schema_length=None)),
    )


class _Sample:
    """Some datasets at the stations that they share, each ranked on the days that all of them have."""

    def __init__(
        self, snapshot: Snapshot, project: Project, holdings: Holdings, datasets: Sequence[str], target: str
    ) -> None:
        self._snapshot, self._holdings, self._datasets, self._target = snapshot, holdings, datasets, target
        self._ranking = ranking_of(project.drought or Drought())
        self._n_outside = 0

    @property
    def note(self) -> str | None:
        if not self._n_outside:
            return None
        return (
            f"At {self._n_outside} of the stations, the series share too little of `[drought] climatology`, "
            "so each was ranked against all the days that they share."
        )

    def stations(self, reference: str | None = None) -> Iterator[tuple[str, np.ndarray, list[Dryness]]]:
        """Each station, its dates, and each dataset's series followed by the reference's."""
        sources = self._holdings.references(self._target)[reference] if reference else {}
        held = [set(self._holdings.sites[dataset, self._target]) for dataset in self._datasets]
        sites = set.intersection(*held, *([set().union(*sources.values())] if reference else []))
        for batch in in_batches(sorted(sites)):
            series = [read_days(self._snapshot, dataset, self._target, batch) for dataset in self._datasets]
            if reference:
                series.append(read_reference(self._snapshot, reference, sources, self._target, batch))
            for site in batch:
                own = [its[site] for its in series]
                days, ranked = own[0].days, self._ranked(own[:-1] if reference == MONITOR else own)
                if reference == MONITOR:
                    category = own[-1].on(days)
                    ranked.append(Dryness(-category, np.nan_to_num(category, nan=UNKNOWN)))
                yield site, days, ranked

    def tallies(self, reference: str) -> list[list[Tally]]:
        """For each dataset, its stations' sums."""
        found: list[list[Tally]] = [[] for _ in self._datasets]
        for _, days, (*versions, truth) in self.stations(reference):
            for its, version in zip(found, versions, strict=True):
                if sums := tally(days, truth, version):
                    its.append(sums)
        return found

    def _ranked(self, series: Sequence[Daily]) -> list[Dryness]:
        days = series[0].days
        values = np.array([its.on(days) for its in series])
        ranked = rank_together(values, days, self._ranking)
        # Few stations measured during a climatology as early as NLDAS's.
        if self._ranking.climatology and (ranked.category == UNKNOWN).all():
            whole = rank_together(values, days, replace(self._ranking, climatology=None))
            if (whole.category != UNKNOWN).any():
                ranked, self._n_outside = whole, self._n_outside + 1
        return [Dryness(*its) for its in zip(ranked.percentile, ranked.category, strict=True)]


def _changes(sample: _Sample, southern: Collection[str]) -> list[Row]:
    by_site = {}
    for site, days, (old, new) in sample.stations():
        month = days.astype("datetime64[M]").astype(np.int64)
        season = ((month + 1) // 3 + 2 * (site in southern)) % len(SEASONS)
        counted = (old.category != UNKNOWN, new.category > old.category, new.category < old.category)
        by_site[site] = np.array([np.bincount(season, its, len(SEASONS)) for its in counted])
    total = sum(by_site.values(), np.zeros((3, len(SEASONS))))
    parts = [
        ("all", "all", total.sum(1)),
        *(("season", name, counts) for name, counts in zip(SEASONS, total.T, strict=True)),
        *(("site", site, counts.sum(1)) for site, counts in by_site.items()),
    ]
    rows = []
    for dimension, part, (n, drier, wetter) in parts:
        counts = {"differs_share": drier + wetter, "drier_share": drier, "wetter_share": wetter}
        shares = {name: float(count / n) for name, count in counts.items() if n}
        if n or dimension == "all":
            rows.append({"dimension": dimension, "part": part, "n": int(n), **shares})
    return rows


def _sizes(tallies: Sequence[Tally]) -> Row:
    years = {year for its in tallies for year in its.years.tolist()}
    n = sum(int(its.counts[:, 0].sum()) for its in tallies)
    return {"n": n, "n_sites": len(tallies), "n_years": len(years)}


def _test(old: Sequence[Tally], new: Sequence[Tally]) -> Row:
    if not old:
        return _sizes(old) | {"p_value": np.nan}
    change = skill_change(old, new)
    return {
        **_sizes(old),
        "baseline_skill_score": skill_score(old),
        "model_skill_score": skill_score(new),
        **_columns({f"{name}_change": estimate for name, estimate in change.items()}),
        "p_value": change["skill_score"].p_value,
    }


def _verdict(test: Row, project: Project) -> Row:
    reference = REFERENCE_NAMES[test["reference"]]
    if np.isnan(test["p_value"]):
        reason = f"Too few years or droughts with a category are shared with {reference} for a test."
        return {"verdict": "too little data", "reason": reason}
    change, low, high = (test[f"skill_score_change{end}"] for end in ("", "_low", "_high"))
    margin = (project.drought or Drought()).margin
    counts = test["p_value"] < project.verdicts.significance and abs(change) > margin
    reason = (
        f"Against {reference}, the skill score is {test['model_skill_score']:z.2f} for {test['model']} and "
        f"{test['baseline_skill_score']:z.2f} for {test['baseline']}, a change of {change:+z.2f} "
        f"(95% interval {low:z.2f} to {high:z.2f})."
    )
    if not counts and low * high > 0:
        reason += (
            f" That is within the margin of {margin:g}."
            if abs(change) <= margin
            else " That is not significant, given the number of tests."
        )
    verdict = ("better" if change > 0 else "worse") if counts else "no detectable change"
    return {"verdict": verdict, "reason": reason}


def _columns(scores: Mapping[str, Estimate]) -> Row:
    return {
        name + end: value
        for name, estimate in scores.items()
        for end, value in zip(("", "_low", "_high"), estimate[:3], strict=True)
    }
