"""A fitted sparse Gaussian process, as plain arrays."""

from dataclasses import dataclass

import numpy as np

from .exponents import TILE_COLUMNS, TILE_ROWS, exponent_table, fill_exponents

_CHUNK_ROWS = 80 * TILE_ROWS


@dataclass(frozen=True, eq=False)
class Posterior:
    """ŷ(x) = target_mean + Σ weights · exp(−½ |(x − input_mean) / length_scales − pseudo_inputs|²).

    Every field is an array, so that safetensors can store it. Pseudo-inputs are centred and divided
    by the length scales; all else is in the units of the data.
    """

    input_mean: np.ndarray
    length_scales: np.ndarray
    pseudo_inputs: np.ndarray
    weights: np.ndarray
    target_mean: np.ndarray

    def predict(self, x: np.ndarray, precision: type[np.floating] = np.float32) -> np.ndarray:
        """The predictive mean of each row, computed in `precision` and returned as float64."""
        if x.ndim != 2 or x.shape[1] != len(self.input_mean):
            raise ValueError(f"expected rows of {len(self.input_mean)} inputs, got the shape {x.shape}")
        spare = -len(self.weights) % TILE_COLUMNS  # weightless pseudo-inputs fill the last tile
        table = exponent_table(np.pad(self.pseudo_inputs, [(0, spare), (0, 0)]), precision)
        weights, scales = np.pad(self.weights.astype(precision), (0, spare)), 1 / self.length_scales
        exponents, mean = np.empty((_CHUNK_ROWS, len(weights)), precision), np.empty(len(x))
        for start in range(0, len(x), _CHUNK_ROWS):
            rows = np.ascontiguousarray(x[start : start + _CHUNK_ROWS])
            fill_exponents(rows, self.input_mean, scales, table, exponents)
            kernel = exponents[: len(rows)]
            mean[start : start + len(rows)] = np.exp2(kernel, out=kernel) @ weights
        return mean + self.target_mean
