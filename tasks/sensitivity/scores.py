"""Score every run of a design at every location, against the stored observations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from ...lib.physics.evaporation import LATENT_HEAT
from ...lib.sensitivity.metrics import classify
from ...lib.sensitivity.scoring import calibration_scores, decision_scores
from ...warehouse.errors import InputError
from ...warehouse.pairing import DAY, Steps, observation_sources, read_observations
from ...warehouse.reader import Snapshot
from ...warehouse.results import DataVersions
from ...warehouse.variables import VARIABLES
from ..batches import site_batches
from ..runtime import task
from .experiment import Ensemble, ExperimentSetup, Outputs

_LIKELIHOOD_VALUES = 4_000_000


@dataclass
class Scores:
    """One target's metrics."""

    columns: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    """A value for each run, by location and metric."""
    gauged: set[str] = field(default_factory=set)
    failed: dict[int, list[str]] = field(default_factory=dict)
    """The locations at which a run failed, by its row in the design."""
    causes: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    outlet_classes: list[np.ndarray] | None = None
    """The numbers of the outlet's high, low and other steps, which every location of a basin shares."""

    def extend(self, later: "Scores") -> None:
        """Take in the scores of further locations."""
        self.columns |= later.columns
        self.gauged |= later.gauged
        for row, sites in later.failed.items():
            self.failed.setdefault(row, []).extend(sites)
        self.causes = later.causes | self.causes
        self.notes += later.notes
        self.outlet_classes = self.outlet_classes or later.outlet_classes


@dataclass(frozen=True)
class Scoring:
    """What the scoring of one location must know of the others, by target."""

    likelihood_sites: Mapping[str, Sequence[str]] | None = None
    """None leaves out all the calibration metrics."""
    outlet_classes: Mapping[str, list[np.ndarray] | None] = field(default_factory=dict)


@task
def score_outputs(
    snapshot: Snapshot, setup: ExperimentSetup, outputs: Outputs, sites: list[str], scoring: Scoring
) -> dict[str, Scores]:
    """Metrics by target. The outlet comes first in `sites`, unless `scoring` has its classes."""
    scorer = _Scorer(snapshot, setup, sites, scoring)
    for site in sites:
        for ensemble in outputs.at(site):
            scorer.add(ensemble)
            del ensemble  # before the next one is read
    return scorer.by_target


def likelihood_sites(
    snapshot: Snapshot, setup: ExperimentSetup, sites: list[str]
) -> dict[str, Sequence[str]]:
    """It is the dearest metric, so by default one site has it: the outlet or the longest record."""
    keys, chosen = setup.keys, {}
    versions = DataVersions(snapshot)
    for target in setup.targets:
        if not versions.of(setup.project.observations, [target]):
            continue
        if keys.likelihood_sites is not None:
            chosen[target] = keys.likelihood_sites
            continue
        counts = {}
        for batch in site_batches(snapshot, sites, setup.project.observations, [target]):
            for site, record in _read_gauges(snapshot, setup, target, batch).items():
                is_scored = setup.is_scored(record.first + np.arange(len(record)))
                counts[site] = np.sum(np.isfinite(record.values[target]) & is_scored)
        gauged = [site for site in sites if site in counts]
        chosen[target] = tuple(sorted(gauged, key=lambda site: (site != keys.outlet, -counts[site]))[:1])
    return dict(chosen)


def _read_gauges(
    snapshot: Snapshot, setup: ExperimentSetup, variable: str, sites: list[str]
) -> dict[str, Steps]:
    # An emulator stands in for the model's own output, so it is never held against observations.
    if setup.kind == "emulator":
        return {}
    sources = observation_sources(snapshot, setup.project, variable)
    gauged = set(sites).difference(setup.keys.ungauged)
    return read_observations(snapshot, sources, variable, setup.step_seconds, gauged)


class _Scorer:
    def __init__(
        self, snapshot: Snapshot, setup: ExperimentSetup, sites: list[str], scoring: Scoring
    ) -> None:
        self.by_target: dict[str, Scores] = {}
        self._setup, self._scoring = setup, scoring
        self._observations = cache(lambda variable: _read_gauges(snapshot, setup, variable, sites))

    def add(self, ensemble: Ensemble) -> None:
        site, scores = ensemble.site, self.by_target.setdefault(ensemble.target, Scores())
        is_whole = np.isfinite(ensemble.values.sum(axis=1))
        for row in np.flatnonzero(~is_whole).tolist():
            scores.failed.setdefault(row, []).append(site)
            missing = np.count_nonzero(~np.isfinite(ensemble.values[row]))
            cause = f"at {site}, no {ensemble.target} on {missing} of {len(ensemble.steps)} steps"
            scores.causes.setdefault(row, ensemble.causes.get(row, cause))
        if not is_whole.any():
            return
        observed = self._observed(ensemble, ensemble.target)
        named = decision_scores(observed, ensemble.values, self._classes(ensemble, observed, scores))
        if observed is not None:
            scores.gauged.add(site)
            named |= self._nitrogen(ensemble, scores.notes)
            if (chosen := self._scoring.likelihood_sites) is not None:
                named |= calibration_scores(observed, ensemble.values)
                if site in chosen[ensemble.target]:
                    named["log_likelihood"] = self._likelihood(ensemble, observed)
        for metric, values in named.items():
            if np.isfinite(values[is_whole]).any():
                scores.columns[site, metric] = np.where(is_whole, values, np.nan)

    def _observed(self, ensemble: Ensemble, variable: str) -> np.ndarray | None:
        record = self._observations(variable).get(ensemble.site)
        if record is None:
            return None
        index = ensemble.steps - record.first
        is_inside = (index >= 0) & (index < len(record))
        values = np.where(is_inside, record.values[variable].take(index, mode="clip"), np.nan)
        return values if np.isfinite(values).any() else None

    def _classes(self, ensemble: Ensemble, observed: np.ndarray | None, scores: Scores) -> np.ndarray | None:
        if ensemble.site == self._setup.keys.outlet:
            if observed is not None:
                scores.outlet_classes = [ensemble.steps[its] for its in classify(observed)]
            elif ensemble.target == "streamflow":
                raise InputError(
                    f"the outlet {ensemble.site!r} has no observed streamflow in the scored period"
                )
        shared = scores.outlet_classes or self._scoring.outlet_classes.get(ensemble.target)
        return None if shared is None else np.stack([np.isin(ensemble.steps, steps) for steps in shared])

    def _likelihood(self, ensemble: Ensemble, observed: np.ndarray) -> np.ndarray:
        from ...lib.sensitivity.likelihood_search import maximise_likelihood

        # The paper's bounds are for mm/day.
        variable = VARIABLES[ensemble.target]
        one_mm_a_day = {
            "mm": self._setup.step_seconds / DAY if variable.is_sum else 1,
            "W/m2": LATENT_HEAT / DAY,
        }
        unit = one_mm_a_day.get(variable.unit, 1.0)
        blocks = np.array_split(ensemble.values, 1 + ensemble.values.size // _LIKELIHOOD_VALUES)
        return np.concatenate(
            [
                maximise_likelihood(observed / unit, runs.astype(float) / unit, ensemble.steps)[0]
                for runs in blocks
            ]
        )

    def _nitrogen(self, ensemble: Ensemble, notes: list[str]) -> dict[str, np.ndarray]:
        observed = self._observed(ensemble, "nitrogen") if ensemble.target == "streamflow" else None
        if observed is None:
            return {}
        from ...lib.sensitivity.water_quality import decimal_year, fit_concentration, nitrogen_scores

        def years(steps: np.ndarray) -> np.ndarray:
            return decimal_year(((steps + 0.5) * self._setup.step_seconds).astype("datetime64[s]"))

        samples = self._observations("nitrogen")[ensemble.site]
        flow = self._observations("streamflow")[ensemble.site].on(samples, "streamflow")
        try:
            model = fit_concentration(
                years(samples.first + np.arange(len(samples))), flow, samples.values["nitrogen"]
            )
        except ValueError as error:
            notes.append(f"no nitrogen metrics at {ensemble.site}: {error}")
            return {}
        return nitrogen_scores(observed, ensemble.values, years(ensemble.steps), model)
