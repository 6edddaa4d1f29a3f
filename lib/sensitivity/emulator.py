"""A smooth emulator of a model's daily output from its weather and parameters, across sites.

It is ridge regression on random Fourier features and the inputs themselves. Each input is stretched by how
much the last fit leaned on it, so that parameters that only tell sites apart fade. Since
cos(a + b) = cos a·cos b − sin a·sin b, all days under all parameter sets are one matrix product.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve
from scipy.signal import lfilter

_FOLDS = 5
_FREQUENCIES = 128
_PASSES = 3
_BANDWIDTH = 0.7
_RIDGE = 0.02
_MEMORY_DAYS = {"precipitation": (2, 7, 30, 120)}
_USUAL_MEMORY_DAYS = (10, 60)


@dataclass(frozen=True)
class Emulator:
    centre: np.ndarray
    stretch: np.ndarray
    frequencies: np.ndarray  # (inputs, frequencies)
    weights: np.ndarray  # cosines, sines, inputs
    mean: float

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """One value for each row of weather and parameters side by side."""
        return self.mean + _features((inputs - self.centre) * self.stretch, self.frequencies) @ self.weights

    def cross(self, weather: np.ndarray, parameter_sets: np.ndarray) -> np.ndarray:
        """The output (sets, days) of every parameter set under every day's weather."""
        split = weather.shape[1]
        days = (weather - self.centre[:split]) * self.stretch[:split]
        sets = (parameter_sets - self.centre[split:]) * self.stretch[split:]
        cosine, sine, linear = np.split(self.weights.astype(np.float32), [_FREQUENCIES, 2 * _FREQUENCIES])
        cos, sin = np.hsplit(_waves(days, self.frequencies[:split]), 2)
        by_day = np.hstack([cosine * cos + sine * sin, sine * cos - cosine * sin])
        waves = _waves(sets, self.frequencies[split:]) @ by_day.T
        return waves + (self.mean + sets @ linear[split:])[:, None] + days @ linear[:split]


def weather_memory(forcing: Mapping[str, np.ndarray]) -> np.ndarray:
    """(days, inputs): each daily variable and its fading means, which skip missing days."""
    columns: list[np.ndarray] = []
    for name, values in forcing.items():
        is_known, own = np.isfinite(values), [values]
        for days in _MEMORY_DAYS.get(name, _USUAL_MEMORY_DAYS):
            total, weight = lfilter([1], [1, -np.exp(-1 / days)], [np.where(is_known, values, 0), is_known])
            own.append(total / np.where(is_known, weight, np.nan))
        # Soil answers the first millimetres of rain far more than the last.
        columns += [np.sqrt(np.maximum(c, 0)) for c in own] if name == "precipitation" else own
    return np.column_stack(columns)


def fit_emulator(
    inputs: np.ndarray, output: np.ndarray, seed: int = 0, site: np.ndarray | None = None
) -> Emulator:
    """Given each row's `site`, in rising order, it learns only from the changes within a site."""
    frequencies = np.random.default_rng(seed).normal(0, _BANDWIDTH, (inputs.shape[1], _FREQUENCIES))
    centre, mean = inputs.mean(axis=0), output.mean()
    spread = np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), np.inf)
    relevance = np.ones(inputs.shape[1])
    for _ in range(_PASSES):
        stretch = relevance / np.linalg.norm(relevance) / spread
        features = _features((inputs - centre) * stretch, frequencies)
        offset = features.mean(axis=0)
        centred = features - offset if site is None else _within(features, site)
        gram = (centred.T @ centred).astype(float) / len(output) + _RIDGE * np.eye(centred.shape[1])
        weights = solve(gram, (output - mean).astype(np.float32) @ centred / len(output), assume_a="pos")
        cosine, sine, linear = np.split(weights, [_FREQUENCIES, 2 * _FREQUENCIES])
        some = features[::8]
        turning = some[:, :_FREQUENCIES] * sine - some[:, _FREQUENCIES : 2 * _FREQUENCIES] * cosine
        relevance = relevance * np.sqrt(np.mean((turning @ frequencies.T + linear) ** 2, axis=0)) + 1e-30
    return Emulator(centre, stretch, frequencies, weights, mean - offset @ weights)


def unseen_site_skill(inputs: np.ndarray, output: np.ndarray, site: np.ndarray, seed: int = 0) -> float:
    """R² over all rows, each predicted by an emulator that was fitted without its site."""
    sites, number = np.unique(site, return_inverse=True)
    fold = np.random.default_rng(seed).permutation(len(sites))[number] % _FOLDS
    predicted = np.empty(len(output))
    for held in np.unique(fold):
        emulator = fit_emulator(inputs[fold != held], output[fold != held], seed)
        predicted[fold == held] = emulator.predict(inputs[fold == held])
    return float(1 - np.mean((predicted - output) ** 2) / output.var()) if np.ptp(output) > 0 else np.nan


def _within(features: np.ndarray, site: np.ndarray) -> np.ndarray:
    blocks = np.split(features, np.flatnonzero(np.diff(site)) + 1)
    return np.concatenate([block - block.mean(axis=0) for block in blocks])


def _features(scaled: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    return np.hstack([_waves(scaled, frequencies), scaled], dtype=np.float32)


def _waves(scaled: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    angles = scaled.astype(np.float32) @ frequencies.astype(np.float32)
    return np.hstack([np.cos(angles), np.sin(angles)])
