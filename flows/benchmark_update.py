"""Carry out the benchmark's plan for one target and forcing.

No step holds all stations' series. Tasks read a batch of stations each, in up to four passes: to survey
them, to train at them and draw samples, to tabulate steps for the histograms, and to score.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np
import polars as pl

from ..lib.benchmark.assessment import Assessment, Columns, Predictors
from ..lib.benchmark.folds import FEWEST_SITES, site_folds
from ..lib.benchmark.pooled import Parameters, PooledRegression, Sample
from ..tasks.benchmark.regressions import Draw, Lessons, fit_across_sites, learn_at_sites
from ..tasks.benchmark.stored import content_key
from ..tasks.benchmark.study import Study
from ..tasks.benchmark.subjects import Subjects
from ..tasks.benchmark.summary import summarise
from ..tasks.benchmark.survey import Survey, survey_sites
from ..tasks.benchmark.versions import Batch, score_versions, tabulate_versions
from ..warehouse.results import Result
from ..warehouse.tables.benchmark import MONTHLY_SCORES, PAIRS
from ..warehouse.variables import BIN_WIDTHS
from ..warehouse.writer import matching
from .benchmark import Plan
from .benchmark_fits import Fits
from .run import Run

_CLOCK_MARGIN = timedelta(days=2)  # covers any station's offset from UTC, and a whole daily step
_RECENT = timedelta(days=75)
_HISTOGRAM_ROWS = 1_000_000
_VERSIONS_AT_ONCE = 8


class Update:
    def __init__(self, run: Run, subjects: Subjects, plan: Plan, models: list[str]) -> None:
        self.run, self.subjects, self.settings = run, subjects, run.project.benchmark
        self.study = Study.open(run.warehouse, run.project, plan.target, plan.forcing)
        self.fits = Fits(run)
        names = {run.project.models[model].parameters for model in models}
        self.parameters: dict[str, dict[str, Parameters]] = {n: self.study.parameters(n) for n in names if n}
        if not self._adopt(plan):
            self._adopt(Plan.from_scratch(plan.target, plan.forcing, models))

    def _adopt(self, plan: Plan) -> bool:
        """Survey what the plan needs. False if a regression that it keeps is damaged or lacks a station."""
        self.plan = plan
        # Whole months are scored again, since monthly sums are stored.
        self.month = (plan.since - _CLOCK_MARGIN).date().replace(day=1) if plan.since else date.min
        since = plan.since and datetime.combine(self.month, time(), UTC) - _CLOCK_MARGIN
        self.whole = self._survey(self.study, plan.to_assess)
        self.recent = self._survey(replace(self.study, since=since), list(plan.to_extend))
        self.training: dict[str, Any] = plan.training or {
            "settings": self.subjects.study_settings(plan.target, plan.forcing),
            "run": self.run.warehouse.run_id,
            "sites": {site: record.key for site, record in self.whole.records.items()},
            "pooled": {},
        }
        keys = [*self.training["sites"].values(), *self.training["pooled"].values()]
        keys += [own["key"] for own in plan.to_extend.values()]
        self.fits.load(keys)
        return plan.training is None or (
            all(key in self.fits for key in keys)
            and self.training["sites"].keys() >= self.whole.records.keys() | self.recent.records.keys()
            and all(
                self.recent.outputs.get(model, {}).keys() <= self.fits[own["key"]].predictors.cycles.keys()
                for model, own in plan.to_extend.items()
            )
        )

    def _survey(self, study: Study, models: list[str]) -> Survey:
        survey = Survey(study)
        calls = [(study, sites, models) for sites in study.batches(slots=self.run.slots)] if models else []
        for part in self.run.map(survey_sites, calls, f"Reading {study.target}"):
            survey.add(part)
        return survey

    def score(self) -> list[Result]:
        """Store the rows of each version, and return its result."""
        faults = self.recent.faults | {m: fault for m in self.plan.to_assess if (fault := self._fault(m))}
        for _, fault in sorted(faults.items()):
            self.run.fail(fault)
        extended = {model: own for model, own in self.plan.to_extend.items() if model not in faults}
        assessed = {model: self._new_record(model) for model in self.plan.to_assess if model not in faults}
        self.fits.load(own["key"] for own in assessed.values())
        for some in _few_at_a_time(assessed):
            self._train({model: own["key"] for model, own in some.items() if own["key"] not in self.fits})
            self._store_scores(self.whole, some, date.min)
        for some in _few_at_a_time(extended):
            self._store_scores(self.recent, some, self.month)
        self.fits.store()
        return [self._result(model, own) for model, own in (assessed | extended).items()]

    def _fault(self, model: str) -> str | None:
        """Why a version cannot be assessed. The others still are."""
        if model in self.whole.faults:
            return self.whole.faults[model]
        if not (outputs := self.whole.outputs.get(model)):
            return self.subjects.lack_of_overlap(self.run.warehouse, model, self.plan.target)
        if not any(output.meets_reference for output in outputs.values()):
            return f"[benchmark] reference_period holds no step of {self.plan.target} of version {model!r}."
        return None

    def _new_record(self, model: str) -> dict[str, Any]:
        """Name the regressions of a version that is to be assessed, by hashes of what they are trained on."""
        settings, survey = self.subjects.settings(model, self.plan.target), self.whole
        keys = {site: record.key for site, record in survey.records.items()}
        name, version = self.run.project.models[model].parameters, settings["parameters"]
        if name and version and len(set(survey.groups.values())) >= FEWEST_SITES:
            known = (values for site in keys for values in self.parameters[name][site].values())
            if any(np.isfinite(values).any() for values in known):
                pooled = content_key(list(keys.values()), survey.groups, version)
                self.training["pooled"].setdefault(version, pooled)
        key = content_key(
            [self.plan.target, self.training["sites"], self.training["pooled"].get(version)],
            [settings["reference_period"], survey.groups],
            [(keys[site], output.key) for site, output in survey.outputs[model].items()],
        )
        return {"key": key, "run": self.run.warehouse.run_id, "regressions_run": self.training["run"]}

    def _parameter_set(self, model: str) -> str | None:
        """The version's parameter set, if it has a pooled regression."""
        name = self.run.project.models[model].parameters
        return name if self.subjects.parameters.get(name or "") in self.training["pooled"] else None

    def _pooled_key(self, parameter_set: str) -> str:
        return self.training["pooled"][self.subjects.parameters[parameter_set]]

    def _train(self, keys: Mapping[str, str]) -> None:
        """Fit these versions' assessments under their keys, and whichever shared regressions are missing."""
        self.fits.load(self.training["pooled"].values())
        in_use = filter(None, map(self._parameter_set, self.whole.outputs))
        sets = {self._pooled_key(name): name for name in in_use if self._pooled_key(name) not in self.fits}
        lessons = self._learn_at_sites(sets.values(), keys)
        groups, effort = self.whole.groups, (self.settings.seed, self.settings.device)
        calls: list[tuple[Any, ...]] = [
            (PooledRegression.fit, Sample.join(lessons.samples[name]), site_folds(groups), *effort)
            for name in sets.values()
        ]
        for model in keys:
            steps = np.concatenate([output.month_seconds for output in self.whole.outputs[model].values()])
            sample = Sample.join(lessons.model_samples[model]) if model in lessons.model_samples else None
            calls.append((Predictors.fit, groups, steps, lessons.cycles[model], sample, *effort))
        fitted = list(self.run.map(fit_across_sites, calls, f"Pooled regressions for {self.plan.target}"))
        for key, fit in zip(sets, fitted, strict=False):
            self.fits.add(key, fit)
        predictors = dict(zip(keys, fitted[len(sets) :], strict=True))
        for model, assessment in self._assess(predictors):
            self.fits.add(keys[model], assessment, counts=assessment.predictors.correction is not None)

    def _learn_at_sites(self, parameter_sets: Collection[str], models: Collection[str]) -> Lessons:
        survey, keys, lessons = self.whole, self.training["sites"], Lessons()
        untrained = {site for site in survey.records if keys[site] not in self.fits}
        draws = {name: Draw(self.parameters[name], len(survey.records)) for name in parameter_sets}
        own = {
            model: Draw(self.parameters[name], len(survey.outputs[model])) if name else None
            for model, name in zip(models, map(self._parameter_set, models), strict=True)
        }
        calls = [
            (
                self.study,
                sites,
                untrained.intersection(sites),
                {name: draw.at(sites) for name, draw in draws.items()},
                {model: draw and draw.at(sites) for model, draw in own.items()},
            )
            for sites in self.study.batches(survey.records if draws or own else untrained, self.run.slots)
        ]
        for part in self.run.map(learn_at_sites, calls, f"Station regressions for {self.plan.target}"):
            lessons.add(part)
        for site, fit in lessons.at_site.items():
            self.fits.add(keys[site], fit)
        return lessons

    def _assess(self, predictors: Mapping[str, Predictors]) -> Iterator[tuple[str, Assessment]]:
        """Fit each version's histograms, on an even sample of a very long record."""
        outputs, target = self.whole.outputs, self.plan.target
        fractions = {m: _HISTOGRAM_ROWS / sum(each.n for each in outputs[m].values()) for m in predictors}
        calls = [
            (self.study, batch, predictors, fractions) for batch in self._batches(self.whole, predictors)
        ]
        tables: dict[str, list[Columns]] = {model: [] for model in predictors}
        for part in self.run.map(tabulate_versions, calls, f"Predicting {target}"):
            for model, columns in part.items():
                tables[model] += columns
        shape = BIN_WIDTHS[target], self.settings.reference_period
        fits = [(Assessment.fit, predictors[model], tables[model], *shape) for model in predictors]
        return zip(predictors, self.run.map(fit_across_sites, fits, f"Histograms for {target}"), strict=True)

    def _batches(self, survey: Survey, models: Collection[str]) -> Iterator[Batch]:
        """The stations that any of `models` has."""
        chosen = {model: self._parameter_set(model) for model in models}
        pooled = {name: self.fits[self._pooled_key(name)] for name in chosen.values() if name}
        paired = sorted({site for model in models for site in survey.outputs.get(model, {})})
        for sites in survey.study.batches(paired, self.run.slots):
            at_site = {site: self.fits[self.training["sites"][site]] for site in sites}
            parameters = {name: {site: self.parameters[name][site] for site in sites} for name in pooled}
            yield Batch(at_site, pooled, parameters, chosen)

    def _store_scores(self, survey: Survey, records: Mapping[str, dict[str, Any]], first_month: date) -> None:
        writer, target = self.run.warehouse, self.plan.target
        assessments = {model: self.fits[own["key"]] for model, own in records.items()}
        last = max((record.last_seconds for record in survey.records.values()), default=0)
        months = first_month, date(1970, 1, 1) + timedelta(seconds=last) - _RECENT
        calls = [(survey.study, batch, assessments, *months) for batch in self._batches(survey, records)]
        scored = list(self.run.map(score_versions, calls, f"Scoring {target}"))
        versions = " or ".join(f"({matching(model=model, target=target)})" for model in records)
        for table in (PAIRS, MONTHLY_SCORES):
            writer.replace(table, where=f"({versions}) and month >= '{first_month}'")
        writer.add_files(PAIRS, [file for files, _ in scored for file in files])
        writer.append(MONTHLY_SCORES, pl.concat([MONTHLY_SCORES.conform(), *(means for _, means in scored)]))

    def _result(self, model: str, own: dict[str, Any]) -> Result:
        writer, target, assessment = self.run.warehouse, self.plan.target, self.fits[own["key"]]
        monthly = writer.sql("from monthly_scores where model = ? and target = ?", [model, target])
        provenance = {
            "settings": self.subjects.settings(model, target),
            "data": self.subjects.data(model, target),
            "training": own,
        }
        rows = summarise(monthly, self.run.project.models[model], assessment) if len(monthly) else {}
        return Result((model, target), provenance, rows)


def _few_at_a_time(records: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Versions scored together share the predictions, but a task's memory grows with their number."""
    items = list(records.items())
    return (
        dict(items[start : start + _VERSIONS_AT_ONCE]) for start in range(0, len(items), _VERSIONS_AT_ONCE)
    )
