"""The built-in model's answer to a design."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...lib.physics.land_model import parameter_sets, simulate
from ...lib.physics.parameters import parameter_faults
from ...warehouse.reader import Snapshot
from ..builtin_model import read_weather, runnable_sites
from .experiment import Ensemble, ExperimentSetup

_VALUES_PER_CALL = 4_000_000
_VALUES_HELD = 60_000_000


class BuiltInOutputs:
    """Each site runs with its own parameters, except for those that the design sets."""

    def __init__(
        self,
        snapshot: Snapshot,
        setup: ExperimentSetup,
        targets: Sequence[str],
        names: Sequence[str],
        runs: np.ndarray,
    ) -> None:
        self._snapshot, self._setup, self._targets = snapshot, setup, list(targets)
        self._model = setup.project.models[setup.model]
        self._own, _ = runnable_sites(snapshot, self._model)
        self._screened = {name: runs[:, [index]] for index, name in enumerate(names)}
        self.sites = list(self._own)

    def at(self, site: str) -> Iterator[Ensemble]:
        found = read_weather(self._snapshot, self._model.forcing or "", self._setup.step_seconds, [site])
        if site not in found:
            return
        grid, weather = found[site]
        steps = grid.first + np.arange(len(grid))
        trusted = np.flatnonzero(weather.steps["is_trusted"][0])
        scored = trusted[self._setup.is_scored(steps[trusted])]
        if not len(scored):
            return
        weather = weather.until(max(scored[-1] + 1, weather.first[0] + weather.steps_per_year))
        sets = parameter_sets({**self._own[site], **self._screened})
        faults = parameter_faults(sets)[:, 0]
        causes = {row: f"at {site}, {fault}" for row, fault in enumerate(faults) if fault}
        sound = np.flatnonzero(faults == "")
        # Years of hours under a thousand parameter sets are held in single precision, a target at a time.
        size = len(self._targets) * len(sets) * len(scored)
        dtype = np.float64 if size <= _VALUES_HELD else np.float32
        for targets in [self._targets] if size <= 2 * _VALUES_HELD else [[t] for t in self._targets]:
            values = {target: np.full((len(sets), len(scored)), np.nan, dtype) for target in targets}
            at_once = max(_VALUES_PER_CALL // weather.steps.size, 16)
            for start in range(0, len(sound), at_once):
                rows = sound[start : start + at_once]
                for target, series in simulate(weather, sets[rows], outputs=targets).items():
                    values[target][rows] = series[:, 0, scored]
            for target in targets:
                yield Ensemble(site, target, steps[scored], values.pop(target), causes)
