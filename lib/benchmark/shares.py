"""Five shares of the missing information, H(z) − I(z;y), and the least that each source must have.

Errors from separate causes add as variances do, and not as nats. So the steps between the levels are taken
apart as entropy power: exp(2 × the nats that a level leaves unexplained), which is a variance in effect.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

SOURCES = ("forcing", "parameter", "structure")

MEASURES = (
    # −ln p(z | predictor): the uncertainty that is left by the best prediction, alone or with other errors.
    "alone",
    "with far errors",
    "with near errors",
    # The same where the version's output, with noise like the sensors', takes the observations' place.
    "control alone",
    "control with far errors",
    "control with near errors",
    "control pooled",
    # The same for the version's output: as it is, filtered in two ways, and mended at each station.
    "model",
    "damped model",
    "quickened model",
    "calibrated model",
    "model scaled by month",
    # In squared bins: the errors, what their neighbours leave of them, and half of their change.
    "error squared",
    "near error squared",
    "change in one step",
    "change in two steps",
)
"""What the shares rest on beside the levels: means over steps, which `evidence.py` measures."""

_DRIFT_OFFSET = 3
"""A sensor that drifts steadily from the truth is off, on average, by three times its drift's variance."""
_LEAST_VISIBLE = 0.5
_MOST_UNSEEN = 0.75
"""Of what the neighbours leave, at most this part is put down to the forcing."""
_BIN_VARIANCE = 1 / 12

Arrays = dict[str, np.ndarray]


class _Caution(NamedTuple):
    own_loss: float
    """The regressions' own loss on the observations, as a multiple of that on the version."""
    near_drift: float
    """Drift within a month, which passes for a forcing error, as a part of the drift beyond it."""
    distrust: float
    """What regressions gain on a right model by distrusting wrong inputs, as a part of the most possible."""


_LIKELY = _Caution(own_loss=1, near_drift=0.15, distrust=0.35)
_CAUTIOUS = _Caution(own_loss=1.5, near_drift=0.5, distrust=0.75)


class _Ladder(NamedTuple):
    """In nats, from H(z) down to I(z;u,θ)."""

    noise: np.ndarray
    forcing: np.ndarray
    parameter: np.ndarray
    unresolved: np.ndarray


def shares_in_nats(nats: Mapping[str, np.ndarray], evidence: Mapping[str, np.ndarray]) -> Arrays:
    """`signal`, the five parts by name, and `least_` of the signal and of each source.

    Where `parameter_nats` is NaN, so are the parameters' parts, and the structure's include them.
    """
    entropy, unknown = nats["entropy_nats"], nats["parameter_nats"] * 0
    model = np.minimum(nats["model_nats"], entropy)
    at_station = np.clip(nats["forcing_nats"], model, entropy)
    pooled = np.clip(np.where(np.isnan(unknown), at_station, nats["parameter_nats"]), model, at_station)
    powers = np.exp(2 * (entropy - at_station)), np.exp(2 * (entropy - pooled))
    likely = _ladder(*powers, evidence, _LIKELY, _visible_fraction(evidence))
    cautious = _ladder(*powers, evidence, _CAUTIOUS, 1)

    # Given wrong inputs, a regression beats even the true model, by trusting them less. That gain is theirs.
    beyond_model, of_inputs = pooled - model, likely.forcing + likely.parameter
    most = _most_gained_by_distrust(of_inputs)
    # Neighbours miss an input's error that lasts one step. It shows as a gain from damping the model.
    damping = np.clip(np.nan_to_num(evidence["model"] - evidence["damped model"]), 0, np.log(2) / 2)
    # If mending at each station makes the model as good as any regression, its dynamics show no fault.
    mended = entropy - np.fmin(evidence["calibrated model"], evidence["model scaled by month"])
    of_stations = np.minimum(beyond_model - (at_station - mended), _most_gained_by_distrust(likely.parameter))
    gains = [_LIKELY.distrust * most, np.minimum(damping, 2 * likely.forcing), np.nan_to_num(of_stations)]
    quickening = np.clip(np.nan_to_num(evidence["model"] - evidence["quickened model"]), 0, beyond_model)
    credit = np.minimum(beyond_model - quickening, np.max(gains, axis=0))
    to_forcing = credit * likely.forcing / np.maximum(of_inputs, 1e-12)
    parts = {
        "signal": entropy - likely.noise,
        "noise": likely.noise,
        "forcing": likely.forcing + to_forcing,
        "parameter": likely.parameter + credit - to_forcing + unknown,
        "structure": beyond_model - credit,
        "unresolved": likely.unresolved,
    }
    most_credit = np.maximum(
        _CAUTIOUS.distrust * _most_gained_by_distrust(of_inputs + likely.unresolved),
        damping / _CAUTIOUS.distrust,
    )
    least = {
        "signal": entropy - cautious.noise,
        "forcing": cautious.forcing,
        # A regression that knows the station also knows the usual errors of its forcing.
        "parameter": cautious.parameter - (1 - _CAUTIOUS.distrust) * _most_gained_by_distrust(likely.forcing),
        "structure": np.maximum(beyond_model - most_credit, quickening),
    }
    return parts | {f"least_{name}": np.minimum(value, parts[name]) for name, value in least.items()}


def _most_gained_by_distrust(lost_nats: np.ndarray) -> np.ndarray:
    """While inputs' errors are no larger than their own spread, they at most double in the model's output."""
    return np.log(2 - np.exp(-2 * lost_nats)) / 2


def _ladder(
    station_power: np.ndarray,
    pooled_power: np.ndarray,
    evidence: Mapping[str, np.ndarray],
    caution: _Caution,
    visible: np.ndarray | float,
) -> _Ladder:
    """The steps that regressions without a loss of their own would find, and then that loss."""

    def gap(upper: str, lower: str) -> np.ndarray:
        return np.nan_to_num(np.maximum(np.exp(2 * evidence[upper]) - np.exp(2 * evidence[lower]), 0))

    # Of what the station's level leaves, the part that lasts for days and not for months.
    drift = gap("alone", "with far errors")
    lasting = np.maximum(gap("with far errors", "with near errors") - caution.near_drift * drift, 0)
    # The regressions' own errors can last for months too, as in snow, and are no drift.
    own_for_months = np.minimum(gap("control alone", "control with far errors"), drift)
    lasting, drift = lasting + own_for_months, drift - own_for_months
    lasting *= station_power / np.exp(2 * evidence["alone"])
    own = np.minimum(caution.own_loss * gap("control alone", "control with near errors"), lasting)
    unseen = np.minimum((lasting - own) * (1 / visible - 1), _MOST_UNSEEN * (station_power - lasting))
    noise = np.maximum(station_power - lasting - unseen, 1)
    forcing = np.maximum(station_power - noise - own, 0)
    # Where the control loses more at a known station than was found, half of the excess counts here.
    at_station = (own + caution.own_loss * gap("control alone", "control with near errors")) / 2
    own_pooled = np.maximum(
        caution.own_loss * gap("control pooled", "control with near errors") - at_station, 0
    )
    parameter = np.maximum(pooled_power - station_power - own_pooled - _DRIFT_OFFSET * drift, 0)
    levels = np.log([noise, noise + forcing, noise + forcing + parameter, pooled_power]) / 2
    return _Ladder(*np.diff(levels, axis=0, prepend=0))


def _visible_fraction(evidence: Mapping[str, np.ndarray]) -> np.ndarray:
    """How much of a lasting error its neighbours reveal. The rest begins at the step itself.

    The errors' covariances at one and two steps, carried back to none, give all that is not white noise.
    """
    variance = evidence["error squared"]
    one, two = variance - evidence["change in one step"], variance - evidence["change in two steps"]
    lasting = np.minimum(one**2 / np.maximum(two, 1e-12), variance)
    revealed = (variance - evidence["near error squared"]) / np.maximum(lasting, _BIN_VARIANCE)
    return np.clip(np.nan_to_num(revealed, nan=1), _LEAST_VISIBLE, 1)
