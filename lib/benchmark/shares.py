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
    "with errors a year away",
    "with near errors",
    # The same where the version's output, with noise like the sensors', takes the observations' place.
    "control alone",
    "control with far errors",
    "control with near errors",
    "control at a known station",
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
_SURE_OWN_LOSS = 0.5
"""This part of the regressions' own loss is taken as certain. The rest may be the inputs' after all."""
_USUAL_FORCING_ERROR = 0.12
"""What knowing a station tells of its forcing's errors, as a part of the most that distrust can gain."""
_LEAST_VISIBLE = 0.5
_MOST_UNSEEN = 0.75
"""Of what the neighbours leave, at most this part is put down to the forcing."""
_BIN_VARIANCE = 1 / 12

Arrays = dict[str, np.ndarray]


class _Caution(NamedTuple):
    station_loss: float
    """The regressions' own loss on the observations at a known station, as a multiple of the control's."""
    pooled_loss: float
    """The same for what they lose in addition at an unseen station."""
    hidden_fault: float
    """How far a model's fault can exceed the size that the regressions' gain on it suggests."""
    near_drift: float
    """Drift within a month, which passes for a forcing error, as a part of the drift beyond it."""
    drift_reach: float
    """Drift that shows months away, as a multiple of what still shows a year away."""
    distrust: float
    """What regressions gain on a right model by distrusting wrong inputs, as a part of the most possible."""


_LIKELY = _Caution(1.6, 1.25, hidden_fault=1.2, near_drift=0.15, drift_reach=2.5, distrust=0.35)
_CAUTIOUS = _Caution(2, 1.5, hidden_fault=1.8, near_drift=0.5, drift_reach=4, distrust=0.75)


class _Powers(NamedTuple):
    """What is left unexplained at three levels."""

    station: np.ndarray
    pooled: np.ndarray
    model: np.ndarray


class _Ladder(NamedTuple):
    """In nats, from H(z) down to I(z;u,θ)."""

    noise: np.ndarray
    forcing: np.ndarray
    parameter: np.ndarray
    own_loss: np.ndarray


def shares_in_nats(nats: Mapping[str, np.ndarray], evidence: Mapping[str, np.ndarray]) -> Arrays:
    """`signal`, the five parts by name, `least_` of the signal and of each source, and `most_drift`.

    Where `parameter_nats` is NaN, so are the parameters' parts, and the structure's include them.
    """
    entropy, unknown = nats["entropy_nats"], nats["parameter_nats"] * 0
    model = np.minimum(nats["model_nats"], entropy)
    at_station = np.clip(nats["forcing_nats"], model, entropy)
    pooled = np.clip(np.where(np.isnan(unknown), at_station, nats["parameter_nats"]), model, at_station)
    powers = _Powers(*(np.exp(2 * (entropy - level)) for level in (at_station, pooled, model)))
    visible, beyond_model = _visible_fraction(evidence), pooled - model
    # Neighbours miss an input's error that lasts one step. It shows as a gain from damping the model.
    damping = np.clip(np.nan_to_num(evidence["model"] - evidence["damped model"]), 0, np.log(2) / 2)
    quickening = np.clip(np.nan_to_num(evidence["model"] - evidence["quickened model"]), 0, beyond_model)
    mended = entropy - np.fmin(evidence["calibrated model"], evidence["model scaled by month"])

    def gained_by_distrust(steps: _Ladder) -> np.ndarray:
        """Given wrong inputs, a regression beats even the true model, by trusting them less."""
        usual = _LIKELY.distrust * _most_gained_by_distrust(steps.forcing + steps.parameter)
        # If mending at each station makes the model as good as any regression, its dynamics show no fault.
        of_stations = np.minimum(
            beyond_model - at_station + mended, _most_gained_by_distrust(steps.parameter)
        )
        gains = [usual, np.minimum(damping, 2 * steps.forcing), np.nan_to_num(of_stations)]
        return np.minimum(beyond_model - quickening, np.max(gains, axis=0))

    # That gain shows no fault of the model, so the steps are found again without it.
    credit = gained_by_distrust(_ladder(powers, evidence, _LIKELY, visible))
    trusting = powers._replace(model=powers.model * np.exp(-2 * credit))
    likely = _ladder(trusting, evidence, _LIKELY, visible)
    cautious = _ladder(trusting, evidence, _CAUTIOUS, 1)
    credit, of_inputs = gained_by_distrust(likely), likely.forcing + likely.parameter
    seen_at_station = _USUAL_FORCING_ERROR * _most_gained_by_distrust(likely.forcing)
    to_forcing = credit * (likely.forcing / np.maximum(of_inputs, 1e-12))
    moved = np.minimum(seen_at_station, likely.parameter)
    # A model that is worse than the regressions loses what they do, and not through its inputs.
    also_lost = np.minimum(_SURE_OWN_LOSS * likely.own_loss, 2 * (beyond_model - credit))
    parts = {
        "signal": entropy - likely.noise,
        "noise": likely.noise,
        "forcing": likely.forcing + moved + to_forcing,
        "parameter": np.maximum(likely.parameter - moved + credit - to_forcing, 0) + unknown,
        "structure": beyond_model - credit + also_lost,
        "unresolved": likely.own_loss - also_lost,
    }
    most_credit = np.maximum(
        _CAUTIOUS.distrust * _most_gained_by_distrust(of_inputs + (1 - _SURE_OWN_LOSS) * likely.own_loss),
        damping / _CAUTIOUS.distrust,
    )
    least = {
        "signal": entropy - cautious.noise,
        "forcing": cautious.forcing,
        "parameter": cautious.parameter - seen_at_station,
        "structure": np.maximum(beyond_model - most_credit, quickening),
    }
    most_drift = np.minimum(
        evidence["alone"] - evidence["with far errors"],
        _CAUTIOUS.drift_reach * (evidence["alone"] - evidence["with errors a year away"]),
    )
    bounds = {f"least_{name}": np.minimum(value, parts[name]) for name, value in least.items()}
    return parts | bounds | {"most_drift": np.nan_to_num(most_drift)}


def _most_gained_by_distrust(lost_nats: np.ndarray) -> np.ndarray:
    """While inputs' errors are no larger than their own spread, they at most double in the model's output."""
    return np.log(2 - np.exp(-2 * lost_nats)) / 2


def _ladder(
    powers: _Powers, evidence: Mapping[str, np.ndarray], caution: _Caution, visible: np.ndarray | float
) -> _Ladder:
    """The steps that regressions without a loss of their own would find, and then that loss."""

    def gap(upper: str, lower: str) -> np.ndarray:
        return np.nan_to_num(np.maximum(np.exp(2 * evidence[upper]) - np.exp(2 * evidence[lower]), 0))

    def beside_model(loss: np.ndarray, power: np.ndarray) -> np.ndarray:
        """A level is a mixture with the model, so it loses nothing where the model cannot be improved.

        If regressions that lose L gain g on a model, its fault is about √(gL), as long as g is small.
        """
        return np.minimum(loss, caution.hidden_fault * np.sqrt(np.maximum(powers.model - power, 0) * loss))

    # Of what the station's level leaves, the part that lasts for days and not for months.
    for_months = gap("alone", "with far errors")
    drift = np.minimum(for_months, caution.drift_reach * gap("alone", "with errors a year away"))
    lasting = np.maximum(gap("with far errors", "with near errors") - caution.near_drift * drift, 0)
    # The regressions' own errors can last for months too, and are no drift.
    drift -= np.minimum(gap("control alone", "control with far errors"), drift)
    lasting = (lasting + for_months - drift) * powers.station / np.exp(2 * evidence["alone"])
    lasting = np.minimum(lasting, powers.station - 1)
    at_station = caution.station_loss * gap("control alone", "control with near errors")
    own = np.minimum(beside_model(at_station, powers.station), lasting)
    unseen = np.minimum((lasting - own) * (1 / visible - 1), _MOST_UNSEEN * (powers.station - lasting))
    noise = np.maximum(powers.station - lasting - unseen, 1)
    forcing = np.maximum(powers.station - noise - own, 0)
    # A control that fits poorly at known stations has too small a step from there, as its whole loss shows.
    step = gap("control pooled", "control at a known station")
    step = np.clip(gap("control pooled", "control with near errors") - own, step, 2 * step)
    at_new_station = caution.pooled_loss * np.maximum(step, own)
    own_pooled = beside_model(own + at_new_station, powers.pooled) - own
    between = np.maximum(powers.pooled - powers.station - _DRIFT_OFFSET * drift, 0)
    # Large errors in the parameters mask the regressions' own, so less and less is taken from them.
    masked = np.where(own_pooled > 0, own_pooled / np.maximum(between, 1e-12), between > 0)
    parameter = np.maximum(between - own_pooled * masked, 0)
    levels = np.log([noise, noise + forcing, noise + forcing + parameter, powers.pooled]) / 2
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
