"""Carry out the benchmark's plan for one target and forcing."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import duckdb
import numpy as np
import polars as pl

from ..lib.benchmark.assessment import Assessment, Case
from ..lib.benchmark.folds import FEWEST_SITES
from ..tasks.benchmark import stored
from ..tasks.benchmark.regressions import (
    Predictions,
    pooled_key,
    predict_across_sites,
    predict_at_site,
    site_key,
)
from ..tasks.benchmark.study import Study
from ..tasks.benchmark.subjects import Subjects
from ..tasks.benchmark.summary import summarise
from ..tasks.benchmark.versions import assess_version, batches, score_version, within
from ..warehouse.errors import InputError
from ..warehouse.results import Result
from ..warehouse.tables.benchmark import MONTHLY_SCORES, PAIRS, REGRESSIONS
from ..warehouse.writer import matching
from .benchmark import Plan
from .run import Run

_CLOCK_MARGIN = timedelta(days=2)  # covers any station's offset from UTC, and a whole daily step
_RECENT = timedelta(days=75)


class Update:
    def __init__(self, run: Run, subjects: Subjects, plan: Plan, models: list[str]) -> None:
        self.run, self.subjects, self.project = run, subjects, run.project
        self.fits: dict[str, Any] = {}
        self.new_fits: dict[str, Any] = {}
        if not self._adopt(plan):
            self._adopt(Plan.from_scratch(plan.target, plan.forcing, models))

    def _adopt(self, plan: Plan) -> bool:
        """Read what the plan needs. False if it counts on a regression that is damaged or lacks a station."""
        self.plan = plan
        # Whole months are scored again, since monthly sums are stored.
        self.month: date | None = plan.since and (plan.since - _CLOCK_MARGIN).date().replace(day=1)
        start = datetime.combine(self.month, time(), UTC) - _CLOCK_MARGIN if self.month else None
        since = None if plan.to_assess else start
        self.study = Study.read(self.run.warehouse, self.project, plan.target, plan.forcing, since)
        self.simulated: dict[str, dict[str, np.ndarray]] = {}
        self.faults: dict[str, str] = {}
        for model in [*plan.to_assess, *plan.to_extend]:
            try:
                self.simulated[model] = self.study.simulated(model)
            except InputError as error:
                self.faults[model] = str(error)
        if plan.training is None:
            self.training: dict[str, Any] = {
                "settings": self.subjects.study_settings(plan.target, plan.forcing),
                "run": self.run.warehouse.run_id,
                "sites": {s.name: site_key(s, self.project.benchmark) for s in self.study.stations},
                "pooled": {},
            }
            self._load(self.training["sites"].values())
            return True
        self.training = plan.training
        keys = [*self.training["sites"].values(), *self.training["pooled"].values()]
        keys += [own["key"] for own in plan.to_extend.values()]
        self._load(keys)
        return (
            self.fits.keys() >= set(keys)
            and all(station.name in self.training["sites"] for station in self.study.stations)
            and all(
                self.simulated.get(model, {}).keys() <= self.fits[own["key"]].predictors.cycles.keys()
                for model, own in plan.to_extend.items()
            )
        )

    def score(self) -> list[Result]:
        """Store the rows of each version, and return its result."""
        for model in self.simulated.keys() - self.plan.to_extend.keys():
            if fault := self._fault(model):
                self.faults[model] = fault
        for _, fault in sorted(self.faults.items()):
            self.run.fail(fault)
        models = [model for model in self.simulated if model not in self.faults]
        cases = self._cases(models)
        owns = {model: self.plan.to_extend.get(model) or self._new_record(model) for model in models}
        self._load(own["key"] for own in owns.values())
        due = [model for model in models if owns[model]["key"] not in self.fits]
        calls = [(self.project, self.study, cases[model]) for model in due]
        fitted = self.run.map(assess_version, calls, f"Histograms for {self.plan.target}")
        for model, assessment in zip(due, fitted, strict=True):
            self._remember(
                owns[model]["key"], assessment, counts=assessment.predictors.correction is not None
            )
        self._store_scores({model: (cases[model], self.fits[owns[model]["key"]]) for model in models})
        results = [self._result(model, owns[model]) for model in models]
        self.run.warehouse.append(REGRESSIONS, stored.as_rows(self.new_fits, self.run.warehouse.run_id))
        return results

    def _cases(self, models: list[str]) -> dict[str, list[Case]]:
        if not models:
            return {}
        at_site = dict(self._predict_at_sites())
        parameter_sets = {model: self._parameter_set(model) for model in models}
        parameters = {name: self.study.parameters(name) for name in set(parameter_sets.values())}
        pooled = self._predict_across_sites({name: values for name, values in parameters.items() if name})
        return {
            model: [
                Case(
                    station,
                    self.simulated[model][station.name],
                    at_site[station.name] | pooled.get(name or "", {}).get(station.name, {}),
                    parameters[name][station.name],
                )
                for station in self.study.stations
                if station.name in self.simulated[model]
            ]
            for model, name in parameter_sets.items()
        }

    def _predict_at_sites(self) -> Iterator[tuple[str, Predictions]]:
        stations, keys = self.study.stations, self.training["sites"]
        calls = [(s, self.fits.get(keys[s.name]), self.project.benchmark) for s in stations]
        done = self.run.map(predict_at_site, calls, f"Station regressions for {self.plan.target}")
        for station, (fit, predictions) in zip(stations, done, strict=True):
            self._remember(keys[station.name], fit)
            yield station.name, predictions

    def _predict_across_sites(self, parameters: Mapping[str, Any]) -> dict[str, dict[str, Predictions]]:
        keys, settings = {}, self.project.benchmark
        for name in sorted(parameters):
            version = self.subjects.parameters[name] or ""
            if version not in self.training["pooled"]:
                self.training["pooled"][version] = pooled_key(self.study, version, settings)
            keys[name] = self.training["pooled"][version]
        self._load(keys.values())
        calls = [(self.study, parameters[name], self.fits.get(key), settings) for name, key in keys.items()]
        done = self.run.map(predict_across_sites, calls, f"Pooled regressions for {self.plan.target}")
        predictions = {}
        for (name, key), (fit, by_site) in zip(keys.items(), done, strict=True):
            self._remember(key, fit)
            predictions[name] = by_site
        return predictions

    def _parameter_set(self, model: str) -> str | None:
        """The version's parameter set, if a pooled regression can be made of it."""
        name = self.project.models[model].parameters
        version = self.subjects.parameters.get(name or "")
        if version in self.training["pooled"]:
            return name
        if not version or model in self.plan.to_extend or len(set(self.study.groups.values())) < FEWEST_SITES:
            return None
        known = (values for its in self.study.parameters(name).values() for values in its.values())
        return name if any(np.isfinite(values).any() for values in known) else None

    def _fault(self, model: str) -> str | None:
        """Why a version cannot be assessed. The others still are."""
        simulated, period = self.simulated[model], self.project.benchmark.reference_period
        if not simulated:
            return self.subjects.lack_of_overlap(self.run.warehouse, model, self.plan.target)
        cases = (Case(s, simulated[s.name], {}, {}) for s in self.study.stations if s.name in simulated)
        if period and not any(within(period, c.station.local_seconds[c.rows]).any() for c in cases):
            return f"[benchmark] reference_period holds no step of {self.plan.target} of version {model!r}."
        return None

    def _new_record(self, model: str) -> dict[str, Any]:
        settings = self.subjects.settings(model, self.plan.target)
        stations = [s for s in self.study.stations if s.name in self.simulated[model]]
        key = stored.content_key(
            [self.plan.target, self.training["sites"], self.training["pooled"].get(settings["parameters"])],
            [settings["reference_period"], self.study.groups],
            [site_key(station, self.project.benchmark) for station in stations],
            *(self.simulated[model][station.name][station.usable] for station in stations),
        )
        return {"key": key, "run": self.run.warehouse.run_id, "regressions_run": self.training["run"]}

    def _store_scores(self, versions: Mapping[str, tuple[list[Case], Assessment]]) -> None:
        writer, target = self.run.warehouse, self.plan.target
        if not versions:
            return
        since = {model: self.month if model in self.plan.to_extend else date.min for model in versions}
        stale = " or ".join(f"({matching(model=m, target=target)} and month >= '{since[m]}')" for m in since)
        for table in (PAIRS, MONTHLY_SCORES):
            writer.replace(table, where=stale)
        site_fits = {site: self.fits.get(key) for site, key in self.training["sites"].items()}
        until = {site: fit.last_seconds for site, fit in site_fits.items() if fit}
        calls = [
            (self.project, self.study, model, batch, until, assessment)
            for model, (cases, assessment) in versions.items()
            for batch in batches(cases)
        ]
        # The newest months are kept in files of their own, which are all that a daily run then rewrites.
        ends = (station.local_seconds[station.usable[-1]] for station in self.study.stations)
        is_recent = (
            pl.col("month") > date(1970, 1, 1) + timedelta(seconds=int(max(ends, default=0))) - _RECENT
        )
        recent, monthly = [PAIRS.conform()], [MONTHLY_SCORES.conform()]
        for call, scored in zip(calls, self.run.map(score_version, calls, f"Scoring {target}"), strict=True):
            pairs, means = (rows.filter(pl.col("month") >= since[call[2]]) for rows in scored)
            writer.append(PAIRS, pairs.filter(~is_recent))
            recent.append(pairs.filter(is_recent))
            monthly.append(MONTHLY_SCORES.conform(means))
        writer.append(PAIRS, pl.concat(recent))
        writer.append(MONTHLY_SCORES, pl.concat(monthly))

    def _result(self, model: str, own: dict[str, Any]) -> Result:
        writer, target, assessment = self.run.warehouse, self.plan.target, self.fits[own["key"]]
        monthly = writer.sql("from monthly_scores where model = ? and target = ?", [model, target])
        provenance = {
            "settings": self.subjects.settings(model, target),
            "data": self.subjects.data(model, target),
            "training": own,
        }
        rows = summarise(monthly, self.project.models[model], assessment) if len(monthly) else {}
        return Result((model, target), provenance, rows)

    def _load(self, keys: Iterable[str]) -> None:
        if wanted := set(keys) - self.fits.keys():
            try:
                self.fits |= stored.load(self.run.warehouse, wanted)
            except (duckdb.Error, OSError):
                self.run.say("The stored regressions are damaged, and will be trained again.")
                self.run.warehouse.replace(REGRESSIONS)
                self.new_fits |= self.fits

    def _remember(self, key: str, fit: Any, counts: bool = True) -> None:
        if key not in self.fits:
            self.fits[key] = self.new_fits[key] = fit
            self.run.regressions_trained += counts
