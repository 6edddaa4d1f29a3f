"""Every held-out predictor of one station's observations, as columns beside a version's own."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from propcache import cached_property

from .assessment import Columns
from .evidence import EMULATED_AT_STATION, EMULATED_POOLED, Evidence
from .inputs import forcing_inputs, transferable_inputs
from .levels import Levels
from .memory import PooledMemory, StationMemory
from .per_site import Calibration, SiteRegression
from .pooled import Correction, Parameters, PooledRegression
from .sequences import OBSERVED, Sequences
from .station import Station


@dataclass(frozen=True, eq=False)
class ParameterRegressions:
    """What has been learnt from one parameter set, without any version's output."""

    regression: PooledRegression
    memory: PooledMemory
    parameters: Mapping[str, Parameters]


@dataclass(frozen=True, eq=False)
class VersionRegressions:
    """What has been learnt from one version's output."""

    calibrations: dict[str, Calibration]
    correction: Correction | None


@dataclass(frozen=True, eq=False)
class VersionSplit:
    """All that a version's split adds to the regressions that it shares with other versions."""

    regressions: VersionRegressions
    levels: Levels
    evidence: Evidence


@dataclass(frozen=True, eq=False)
class Control:
    """The networks, trained on a version's output in place of the observations.

    That output is exactly a function of forcing and parameters. Whatever they fail to learn of it is their
    own loss, and no fault of those inputs.
    """

    at_station: StationMemory
    pooled: PooledMemory | None


class StationPredictions:
    """The versions at a station share the predictions that never see them, which are made once."""

    def __init__(
        self, station: Station, regression: SiteRegression, memory: StationMemory, device: str
    ) -> None:
        self._station, self._regression, self._memory, self._device = station, regression, memory, device
        self._by_parameters: dict[ParameterRegressions, tuple[Columns, np.ndarray]] = {}

    def beside(
        self, simulated: np.ndarray, own: VersionRegressions, pooled: ParameterRegressions | None
    ) -> Columns:
        """Each predictor, on the steps that the version pairs."""
        station, rows = self._station, self._station.paired_with(simulated)
        is_paired = self._is_paired(simulated)
        shared, y = self._from_forcing, simulated[rows]
        columns = own.calibrations[station.name].predict(station.local_seconds[rows], station.step_seconds, y)
        if pooled and own.correction:
            predictions, x = self._from_parameters(pooled)
            shared = shared | predictions
            columns["corrected model"] = own.correction.predict(station.name, x[is_paired], y)
        return {name: values[is_paired] for name, values in shared.items()} | columns

    def emulated(
        self, simulated: np.ndarray, control: Control, pooled: ParameterRegressions | None
    ) -> Columns:
        """The networks' held-out guesses at a version's own output, on the steps that it pairs."""
        guesses = {EMULATED_AT_STATION: control.at_station.predict(self._sequences, self._device)}
        if pooled and control.pooled:
            guesses[EMULATED_POOLED] = control.pooled.predict(
                self._sequences, pooled.parameters, self._device
            )
        return {name: self._on_usable(values)[self._is_paired(simulated)] for name, values in guesses.items()}

    def _is_paired(self, simulated: np.ndarray) -> np.ndarray | slice:
        is_paired = np.isfinite(simulated[self._station.usable])
        return slice(None) if is_paired.all() else is_paired

    @cached_property
    def _sequences(self) -> Sequences:
        return Sequences.whole(self._station)

    def _on_usable(self, predicted: np.ndarray) -> np.ndarray:
        return predicted[np.isfinite(self._sequences.targets[OBSERVED])]

    @cached_property
    def _from_forcing(self) -> Columns:
        station = self._station
        network = self._on_usable(self._memory.predict(self._sequences, self._device))
        return self._regression.predict(station, forcing_inputs(station, station.usable)) | {
            "station network": network
        }

    def _from_parameters(self, pooled: ParameterRegressions) -> tuple[Columns, np.ndarray]:
        if pooled not in self._by_parameters:
            station = self._station
            x, _ = transferable_inputs(station, pooled.parameters[station.name], station.usable)
            network = self._on_usable(pooled.memory.predict(self._sequences, pooled.parameters, self._device))
            self._by_parameters[pooled] = (
                pooled.regression.predict(station.name, x) | {"pooled network": network},
                x,
            )
        return self._by_parameters[pooled]
