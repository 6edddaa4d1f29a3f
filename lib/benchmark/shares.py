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
    "control with near errors",
    "control pooled",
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
_BIN_VARIANCE = 1 / 12

Arrays = dict[str, np.ndarray]


class _Caution(NamedTuple):
    own_loss: float
    """The regressions' own loss on the observations, as a multiple of that on the version."""
    near_drift: float
    """Drift within a month, which passes for a forcing error, as a part of the drift beyond it."""
    distrust: float
    """What regressions gain on a right model by distrusting wrong inputs, as a part of the most possible."""


_LIKELY = _Caution(own_loss=1, near_drift=0.15, distrust=0.5)
_CAUTIOUS = _Caution(own_loss=1.5, near_drift=0.5, distrust=0.75)


def shares_in_nats(nats: Mapping[str, np.ndarray], evidence: Mapping[str, np.ndarray]) -> Arrays:
    """`signal`, the five parts by name, and `least_` of the signal and of each source.

    Where `parameter_nats` is NaN, so are the parameters' parts, and the structure's include them.
    """
    likely = _parts(nats, evidence, _LIKELY, _visible_fraction(evidence))
    cautious = _parts(nats, evidence, _CAUTIOUS, 1)
    # A regression that knows the station also knows the usual errors of its forcing.
    least = {
        "least_signal": cautious["signal"],
        "least_forcing": cautious["forcing alone"],
        "least_parameter": cautious["parameter alone"] - cautious["forcing's credit"] / 2,
        "least_structure": cautious["structure"],
    }
    parts = {name: likely[name] for name in ("signal", "noise", *SOURCES, "unresolved")}
    return parts | {
        name: np.minimum(value, parts[name.removeprefix("least_")]) for name, value in least.items()
    }


def _parts(
    nats: Mapping[str, np.ndarray],
    evidence: Mapping[str, np.ndarray],
    caution: _Caution,
    visible: np.ndarray | float,
) -> Arrays:
    entropy, has_parameters = nats["entropy_nats"], np.isfinite(nats["parameter_nats"])
    model = np.minimum(nats["model_nats"], entropy)
    at_station = np.clip(nats["forcing_nats"], model, entropy)
    pooled = np.where(has_parameters, np.clip(nats["parameter_nats"], model, at_station), at_station)
    station_power, pooled_power = np.exp(2 * (entropy - at_station)), np.exp(2 * (entropy - pooled))

    def gap(upper: str, lower: str) -> np.ndarray:
        return np.nan_to_num(np.maximum(np.exp(2 * evidence[upper]) - np.exp(2 * evidence[lower]), 0))

    # Of what the station's level leaves, the part that lasts for days and not for months.
    drift = gap("alone", "with far errors")
    lasting = (gap("with far errors", "with near errors") - caution.near_drift * drift) / np.exp(
        2 * evidence["alone"]
    )
    lasting = np.maximum(lasting, 0) * station_power
    own = caution.own_loss * gap("control alone", "control with near errors")
    seen = np.maximum(lasting - own, 0)
    signal_power = np.maximum(
        station_power - lasting - seen * (1 / visible - 1), (station_power - lasting) / 4
    )
    signal_power = np.maximum(signal_power, 1)
    forcing = np.maximum(station_power - signal_power - (lasting - seen), 0)
    own_pooled = caution.own_loss * gap("control pooled", "control with near errors") - (lasting - seen)
    parameter = np.maximum(
        pooled_power - station_power - np.maximum(own_pooled, 0) - _DRIFT_OFFSET * drift, 0
    )

    # The ladder that regressions without a loss of their own would give, and then what they do give.
    ladder = (
        np.log([signal_power, signal_power + forcing, signal_power + forcing + parameter, pooled_power]) / 2
    )
    forcing_nats, parameter_nats, unresolved = np.diff(ladder, axis=0)
    # Given wrong inputs, a regression beats even the true model, by trusting them less. While the errors
    # are no larger than the inputs' own spread, the model's error is at most twice the regression's.
    wrong = forcing + parameter
    credit = np.minimum(pooled - model, caution.distrust * np.log1p(wrong / pooled_power) / 2)
    forcing_credit = credit * forcing / np.maximum(wrong, 1e-12)
    unknown = np.where(has_parameters, 0, np.nan)
    return {
        "signal": entropy - ladder[0],
        "noise": ladder[0],
        "forcing": forcing_nats + forcing_credit,
        "parameter": parameter_nats + credit - forcing_credit + unknown,
        "structure": pooled - model - credit,
        "unresolved": unresolved,
        "forcing alone": forcing_nats,
        "parameter alone": parameter_nats + unknown,
        "forcing's credit": forcing_credit,
    }


def _visible_fraction(evidence: Mapping[str, np.ndarray]) -> np.ndarray:
    """How much of a lasting error its neighbours reveal. The rest begins at the step itself.

    The errors' covariances at one and two steps, carried back to none, give all that is not white noise.
    """
    variance = evidence["error squared"]
    one, two = variance - evidence["change in one step"], variance - evidence["change in two steps"]
    lasting = np.minimum(one**2 / np.maximum(two, 1e-12), variance)
    revealed = (variance - evidence["near error squared"]) / np.maximum(lasting, _BIN_VARIANCE)
    return np.clip(np.nan_to_num(revealed, nan=1), _LEAST_VISIBLE, 1)
