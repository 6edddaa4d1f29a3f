"""A few numbers for each station: how its output departs from what its weather alone would give."""

from collections.abc import Sequence

import numpy as np

from .emulator import fit_emulator
from .grouping import standardised

_TRAINING_ROWS = 4000


def station_behaviour(
    weather: Sequence[np.ndarray], output: Sequence[np.ndarray], seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """From each station's days: its departures (stations, 4), and the mean and spread of what the
    weather alone would give (stations, 2).

    The departures are in level, in the strength and the bend of the answer to weather, and in season. They
    are scaled so that their squares are shares of the output's variance.
    """
    rng = np.random.default_rng(seed)
    days = [rng.permutation(len(own))[: _TRAINING_ROWS // len(output)] for own in output]
    inputs = np.concatenate([own[its] for own, its in zip(weather, days, strict=True)])
    values = np.concatenate([own[its] for own, its in zip(output, days, strict=True)])
    station = np.repeat(np.arange(len(days)), [len(its) for its in days])
    shared = fit_emulator(inputs, values, seed, station)
    scale = np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), np.inf)
    swings = np.concatenate([own[its] - own.mean(axis=0) for own, its in zip(weather, days, strict=True)])
    season = np.linalg.eigh((swings / scale).T @ (swings / scale))[1][:, -1] / scale

    departures, usual = [], []
    for own, actual in zip(weather, output, strict=True):
        expected = shared.predict(own)
        unit = standardised(np.column_stack([expected, own @ season]))
        shapes, triangle = np.linalg.qr(np.column_stack([np.ones(len(own)), unit, unit[:, 0] ** 2]))
        shapes = shapes * np.sign(np.diag(triangle)) / np.sqrt(len(own))
        departures.append((actual - expected) @ shapes)
        usual.append([expected.mean(), expected.std()])
    return np.array(departures) / (values.std() or 1), np.array(usual)
