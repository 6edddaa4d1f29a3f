"""Score every run of a design at every location, against the stored observations."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from ...lib.physics.evaporation import LATENT_HEAT
from ...lib.sensitivity.metrics import classify
from ...lib.sensitivity.scoring import calibration_scores, decision_scores
from ...warehouse.errors import InputError
from ...warehouse.pairing import DAY, Steps, read_observations
from ...warehouse.reader import Snapshot
from ..runtime import task
from .plan import Ensemble, Outputs, Plan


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


@task
def score_outputs(
    snapshot: Snapshot, plan: Plan, outputs: Outputs, calibrate: bool = True
) -> dict[str, Scores]:
    """Metrics by target. Without `calibrate`, only the decision metrics."""
    sites = plan.chosen_sites(outputs.sites)
    scorer = _Scorer(snapshot, plan, sites, calibrate)
    for site in sites:
        for ensemble in outputs.at(site):
            scorer.add(ensemble)
            del ensemble  # before the next one is read
    for scores in scorer.by_target.values():
        scores.causes |= {row: cause for row, cause in outputs.failures.items() if row in scores.failed}
    return scorer.by_target


class _Scorer:
    def __init__(self, snapshot: Snapshot, plan: Plan, sites: list[str], calibrate: bool) -> None:
        self.by_target: dict[str, Scores] = {}
        self._plan, self._sites, self._calibrate = plan, sites, calibrate
        self._outlet_classes: dict[str, list[np.ndarray]] = {}

        @cache
        def observations(variable: str) -> dict[str, Steps]:
            # An emulator stands in for the model's own output, so it is never held against observations.
            found = {} if plan.kind == "emulator" else read_observations(snapshot, plan.project, variable)
            return {site: steps for site, steps in found.items() if site not in plan.keys.ungauged}

        self._observations = observations
        self._likelihood_sites = cache(self._choose_likelihood_sites)

    def add(self, ensemble: Ensemble) -> None:
        site, scores = ensemble.site, self.by_target.setdefault(ensemble.target, Scores())
        is_whole = np.isfinite(ensemble.values).all(axis=1)
        for row in np.flatnonzero(~is_whole).tolist():
            scores.failed.setdefault(row, []).append(site)
            missing = np.count_nonzero(~np.isfinite(ensemble.values[row]))
            cause = f"at {site}, no {ensemble.target} on {missing} of {len(ensemble.steps)} steps"
            scores.causes.setdefault(row, cause)
        if not is_whole.any():
            return
        observed = self._observed(ensemble, ensemble.target)
        named = decision_scores(observed, ensemble.values, self._classes(ensemble, observed))
        if observed is not None:
            scores.gauged.add(site)
            named |= self._nitrogen(ensemble, scores.notes)
            if self._calibrate:
                named |= calibration_scores(observed, ensemble.values)
                named |= self._likelihood(ensemble, observed)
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

    def _classes(self, ensemble: Ensemble, observed: np.ndarray | None) -> np.ndarray | None:
        """The outlet's high, low and other days, which every location of a basin shares."""
        if ensemble.site == self._plan.keys.outlet:
            if observed is not None:
                self._outlet_classes[ensemble.target] = [ensemble.steps[c] for c in classify(observed)]
            elif ensemble.target == "streamflow":
                raise InputError(
                    f"the outlet {ensemble.site!r} has no observed streamflow in the scored period"
                )
        shared = self._outlet_classes.get(ensemble.target)
        return None if shared is None else np.stack([np.isin(ensemble.steps, steps) for steps in shared])

    def _likelihood(self, ensemble: Ensemble, observed: np.ndarray) -> dict[str, np.ndarray]:
        if ensemble.site not in self._likelihood_sites(ensemble.target):
            return {}
        from ...lib.sensitivity.likelihood_search import maximise_likelihood

        # The paper's bounds are for mm/day.
        one_mm_a_day = {"streamflow": self._plan.step_seconds / DAY, "latent_heat": LATENT_HEAT / DAY}
        unit = one_mm_a_day.get(ensemble.target, 1.0)
        return {
            "log_likelihood": maximise_likelihood(observed / unit, ensemble.values / unit, ensemble.steps)[0]
        }

    def _choose_likelihood_sites(self, target: str) -> Collection[str]:
        """It is the dearest metric, so by default one site has it: the outlet or the longest record."""
        keys, records = self._plan.keys, self._observations(target)
        if keys.likelihood_sites is not None:
            return keys.likelihood_sites
        if keys.outlet and keys.outlet in records:
            return [keys.outlet]
        gauged = [site for site in self._sites if site in records]
        return [max(gauged, key=lambda site: self._scored_count(records[site], target))]

    def _scored_count(self, record: Steps, target: str) -> int:
        is_scored = self._plan.is_scored(record.first + np.arange(len(record)))
        return int(np.sum(np.isfinite(record.values[target]) & is_scored))

    def _nitrogen(self, ensemble: Ensemble, notes: list[str]) -> dict[str, np.ndarray]:
        observed = self._observed(ensemble, "nitrogen") if ensemble.target == "streamflow" else None
        if observed is None:
            return {}
        from ...lib.sensitivity.water_quality import decimal_year, fit_concentration, nitrogen_scores

        def years(steps: np.ndarray) -> np.ndarray:
            return decimal_year(((steps + 0.5) * self._plan.step_seconds).astype("datetime64[s]"))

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
