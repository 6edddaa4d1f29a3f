"""The bounds I(z;u) and I(z;u,θ) for one version, each from the best mixture of the predictors open to it.

The model's output is a function of forcing and parameters, and the parameters are a function of the
station, so a predictor that is valid at one level is valid at those above it. No other version's output
enters, so adding a version moves nobody else's numbers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .assessment import Columns
from .bins import Bins
from .per_site import CALIBRATED
from .scaling import Ranks
from .scoring import Histograms
from .stacking import Blend, Stack

POOLED = ("ridge and process", "two-level ridge", "pooled process", "pooled network")
"""These see neither the station nor the version."""
AT_STATION = ("station regression", "station network", "climatology", *CALIBRATED)
_MODEL = "model"
_MATCHED = "model on the observed scale"


@dataclass(frozen=True, eq=False)
class Levels:
    scales: list[Ranks]
    """Of the observations, and of the version's output."""
    blends: dict[str, Blend]
    histograms: dict[str, Histograms]
    stacks: dict[str, Stack]
    """How the predictors are combined, by the name of the score that they give."""

    @classmethod
    def fit(cls, table: Mapping[str, np.ndarray], model: Histograms) -> "Levels":
        """From all stations' rows, with a column for each predictor, and the version's histograms."""
        z, group, has_parameters = table["observed"], table["group"], POOLED[0] in table
        fit = cls([Ranks.of(z), Ranks.of(table["simulated"])], {}, {}, {})
        columns = fit._predictors(table)
        blended: dict[str, tuple[str, ...]] = {"station blend": (*AT_STATION, _MATCHED)}
        if has_parameters:
            blended |= {"pooled blend": POOLED, "blend with model": (*POOLED, "corrected model", _MATCHED)}
        for name, parts in blended.items():
            fit.blends[name] = Blend.fit({part: columns[part] for part in parts}, z, group)
        columns = fit._predictors(table)
        pooled = [*POOLED, "pooled blend"] if has_parameters else []
        anywhere = [*pooled, "corrected model", "blend with model"] if has_parameters else []
        histograms = {_MODEL: model} | {
            name: regression_histograms(z, columns[name], group, model.bins)
            for name in (*anywhere, *AT_STATION, "station blend", "site_prediction")
        }
        nats = {name: fitted.score(z, columns[name], group) for name, fitted in histograms.items()}

        def best(names: Sequence[str], *floors: Stack) -> Stack:
            options = (*floors, Stack.fit({name: nats[name] for name in names}, group))
            return max(options, key=lambda stack: stack.score(nats, group).sum(dtype=np.float64))

        stacks, floor = fit.stacks, Stack.only(_MODEL)
        stacks["climatology_nats"] = Stack.only("climatology")
        stacks["site_regression_nats"] = Stack.only("site_prediction")
        if has_parameters:
            stacks["pooled_regression_nats"] = best(pooled)
            stacks["parameter_nats"] = floor = best(
                [_MODEL, *anywhere], floor, stacks["pooled_regression_nats"]
            )
        stacks["forcing_nats"] = best(list(nats), floor)
        fit.histograms.update({name: histograms[name] for stack in stacks.values() for name in stack.names})
        return fit

    def score(self, table: Mapping[str, np.ndarray], group: np.ndarray) -> Columns:
        """Each row's information at each level, and the predictions that never saw the version."""
        z, columns = table["observed"], self._predictors({**table, "group": group})
        nats = {name: fitted.score(z, columns[name], group) for name, fitted in self.histograms.items()}
        scores = {level: stack.score(nats, group) for level, stack in self.stacks.items()}
        if pooled := self.stacks.get("pooled_regression_nats"):
            scores["pooled_prediction"] = pooled.average(columns, group)
        return scores | {"site_prediction": columns["site_prediction"]}

    def winner(self, level: str, group: int | None = None) -> str | None:
        """The heaviest predictor behind the score `level`, for a group of stations or over all."""
        return self.stacks[level].winner(group) if level in self.stacks else None

    def _predictors(self, table: Mapping[str, np.ndarray]) -> Columns:
        (observed, simulated), y = self.scales, table["simulated"]
        process, network = table["station regression"], table["station network"]
        columns = {
            **table,
            _MODEL: y,
            _MATCHED: observed.inverse(simulated(y)),
            "site_prediction": (np.fmin(process, network) + np.fmax(process, network)) / 2,
        }
        return columns | {name: blend.average(columns, table["group"]) for name, blend in self.blends.items()}


def regression_histograms(
    observed: np.ndarray, predicted: np.ndarray, group: np.ndarray, bins: Bins
) -> Histograms:
    """Histograms for held-out predictions, which earn nothing if they run against the observations.

    A regression that has learnt nothing errs away from whatever was left out of it. That is an echo of the
    folds, and no information, though a histogram could read it backwards.
    """
    known = np.isfinite(predicted)
    if known.any() and (observed[known] - observed[known].mean()) @ predicted[known] <= 0:
        predicted = np.full_like(predicted, np.nan)
    return Histograms.fit(observed, predicted, group, bins)
