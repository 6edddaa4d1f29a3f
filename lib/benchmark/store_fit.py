"""The stores of `stores.py`, fitted to a target as a partner of the networks.

A station has only a few winters and floods, and these turn on thresholds. A network learns them poorly from
so little, and what it misses would hide any second source of error.
"""

from dataclasses import dataclass, replace

import numpy as np

from .sequences import Sequences
from .station import spread
from .stores import GAIN, OFFSET, SPREADS, fitted_settings, run_stores

_FEWEST_ROUNDS, _MOST_ROUNDS = 6, 16
_SETTLED_NATS = 1e-3
_NUDGE = 0.05
_MOST_CONSTANTS = 32
_LONGEST_STEP = 1.5
_STRIDES = np.array([(new, last) for new in (0.5, 1, 2, 4) for last in (0, 0.5, 1, 2)])
"""Multiples of a round's step and of the step before, which are tried together."""
_TRIAL_WINDOWS = 120
_SHARES = np.linspace(0, 1, 11)


@dataclass(frozen=True, eq=False)
class Stores:
    settings: dict[str, np.ndarray]
    """By fold, a row for each site."""
    share: float = 1
    """Its part in the blend with the network."""

    def blended(
        self, network: np.ndarray, sequences: Sequences, site: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        """Shaped as a target. `site` numbers each window's station."""
        own = network
        for fold, settings in self.settings.items():
            if (is_its := folds == int(fold)).any():
                stored = sequences.bins.evened(_run(sequences, settings[site, :, None]))
                own = np.where(is_its & np.isfinite(stored), stored, own)
        return (network + self.share * (own - network)).astype(np.float32)

    def beside(self, network: np.ndarray, sample: Sequences, target: str, folds: np.ndarray) -> "Stores":
        """With the share that best predicts the sample. Both sides' predictions are held out."""
        errors = network - sample.targets[target]
        change = self.blended(network, sample, sample.site, folds) - network
        losses = [_loss(errors + s * change, sample.bins.width) for s in _SHARES]
        return replace(self, share=float(_SHARES[np.argmin(losses)]))


def calibrate(sample: Sequences, taught: np.ndarray, constants: np.ndarray | None = None) -> np.ndarray:
    """Each station's settings, from the steps of `taught` that are not NaN.

    Each station departs from the usual settings, by less the more the stations prove to be alike.
    With `constants`, the settings are for unseen stations, and are a line in those constants. The departures
    then only say how far to trust each station, since a line that is fitted beside them does worse alone.
    """
    with np.errstate(invalid="ignore"):
        daily = np.nansum(taught, 2) / np.isfinite(taught).sum(2, dtype=np.float32)
    settings, fitted = _first_guess(sample, daily), fitted_settings(sample.kind)
    design = np.column_stack([np.ones(len(settings)), *([] if constants is None else _few(constants).T)])
    moved, variances = np.zeros((len(settings), len(fitted))), np.ones(len(fitted))
    line_variances = np.full((design.shape[1], len(fitted)), 1 / design.shape[1])
    line_variances[0] = 25
    step, losses = np.zeros_like(moved), list[float]()
    for number in range(1, _MOST_ROUNDS + 1):
        normal, pull = _linearised(sample, daily, settings, fitted)
        pull += np.matvec(normal, moved)
        doubt = np.linalg.inv(normal + np.diag(1 / variances))
        through = doubt / variances[:, None]  # what a station tells of the line, once it may depart from it
        precision = np.einsum("sa,sb,sij->aibj", design, design, through @ normal, optimize=True)
        line_doubt = np.linalg.inv(
            precision.reshape(line_variances.size, -1) + np.diag(1 / line_variances.ravel())
        )
        line = (line_doubt @ (design.T @ np.matvec(through, pull)).ravel()).reshape(line_variances.shape)
        departures = np.matvec(doubt, pull - np.matvec(normal, design @ line))
        wanted = design @ line + departures * (constants is None)
        steps = np.stack([wanted - moved, step], axis=-1) @ _STRIDES.T
        step, loss = _best_of(np.clip(steps, -_LONGEST_STEP, _LONGEST_STEP), sample, daily, settings, fitted)
        moved += step
        settings[:, fitted] += step
        losses.append(loss)
        if number >= _FEWEST_ROUNDS and np.ptp(losses[-3:]) < _SETTLED_NATS:
            break
        # MacKay's rule: a variance is the squares' sum over the number of values that the data have fixed.
        fixed = (1 - doubt.diagonal(0, 1, 2) / variances).sum(0)
        variances = ((departures**2).sum(0) + 1e-3) / (fixed + 0.1)
        fixed = 1 - line_doubt.diagonal().reshape(line.shape) / line_variances
        line_variances[1:] = ((line**2 + 1e-6) / (fixed + 1e-3))[1:]
    return settings


def _best_of(
    steps: np.ndarray, sample: Sequences, daily: np.ndarray, settings: np.ndarray, fitted: np.ndarray
) -> tuple[np.ndarray, float]:
    """The step that leaves the least loss a day, and that loss.

    Plain steps creep where a threshold such as the melting point is far off, and overshoot elsewhere.
    """
    windows = spread(np.flatnonzero(np.isfinite(daily).any(1)), _TRIAL_WINDOWS)
    tried = np.repeat(settings[..., None], steps.shape[2], axis=2)
    tried[:, fitted] += steps
    errors = sample.bins.evened(_run(sample, tried[sample.site[windows]], windows)) - daily[windows, :, None]
    losses = _loss(errors, sample.bins.width, axis=(0, 1)) / max(np.isfinite(errors[..., 0]).sum(), 1)
    return steps[..., losses.argmin()], losses.min()


def _loss(errors: np.ndarray, width: float, axis: tuple[int, ...] | None = None) -> np.ndarray:
    """As with information, the largest errors do not decide alone."""
    return np.nansum(np.log(np.hypot(errors, width)), axis)


def _few(constants: np.ndarray) -> np.ndarray:
    """The fit's time grows with the cube of their number, so very many give way to their main components."""
    if constants.shape[1] <= _MOST_CONSTANTS:
        return constants
    return np.linalg.svd(constants, full_matrices=False)[0][:, :_MOST_CONSTANTS] * np.sqrt(len(constants))


def _first_guess(sample: Sequences, daily: np.ndarray) -> np.ndarray:
    """A usual station, on the target's scale. That also turns snow water into a depth."""
    settings = np.zeros((len(sample.sites), len(SPREADS)))
    usual = _run(sample, settings[sample.site, :, None])[..., 0]
    if (known := np.isfinite(daily + usual)).any():
        z, usual = sample.bins.restored(daily[known]), usual[known]
        size = np.std if OFFSET in fitted_settings(sample.kind) else np.mean
        gain = max(size(z), 1e-9) / max(size(usual), 1e-9)
        settings[:, [GAIN, OFFSET]] = np.log(gain), z.mean() / gain - usual.mean()
    return settings / SPREADS


def _linearised(
    sample: Sequences, daily: np.ndarray, settings: np.ndarray, fitted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each station's normal equations for a change of its settings."""
    windows, bins = np.flatnonzero(np.isfinite(daily).any(1)), sample.bins
    site, daily = sample.site[windows], daily[windows]
    nudges = np.column_stack([np.zeros(len(SPREADS)), _NUDGE * np.eye(len(SPREADS))[:, fitted]])
    trials = _run(sample, settings[site, :, None] + nudges, windows)
    trials[np.isnan(trials[..., 0] + daily)] = 0
    now = trials[..., 0]
    counts = np.isfinite(daily) & (now > 0)
    errors = np.where(counts, daily - bins.evened(now), 0)
    # A missed storm is wrong for long. So large errors count less, and errors that last count as fewer.
    usual = np.median(np.abs(errors[counts])) + bins.width / 10 if counts.any() else 1
    trust = counts / (1 + (errors / (2 * usual)) ** 2)
    pulls = trust * errors
    lasting = np.clip((pulls[:, 1:] * pulls[:, :-1]).sum() / ((pulls**2).sum() + 1e-30), 0, 0.98)
    root = np.sqrt(trust * (1 - lasting) / (1 + lasting)) / usual
    scale = root * bins.width / bins.width_at(now) / _NUDGE
    rows = (trials - now[..., None]) * scale[..., None].astype(np.float32)
    rows[..., 0] = errors * root
    sums = np.zeros((len(settings), rows.shape[2], rows.shape[2]))
    np.add.at(sums, site, (rows.transpose(0, 2, 1) @ rows).astype(float))
    return sums[:, 1:, 1:], sums[:, 0, 1:]


def _run(sequences: Sequences, settings: np.ndarray, windows: np.ndarray | slice = slice(None)) -> np.ndarray:
    return run_stores(sequences.daily_weather[windows], settings, sequences.kind, sequences.steps.shape[1])
