"""A fitted sparse Gaussian process, as plain arrays."""

from dataclasses import dataclass

import numpy as np

# Kernel values stop at exp(-25), far below rounding: subnormal floats slow a CPU severalfold.
LOWEST_EXPONENT = -25.0
_CHUNK_ROWS = 512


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
        pseudo_inputs = self.pseudo_inputs.astype(precision)
        pseudo_norms = 0.5 * np.einsum("md,md->m", pseudo_inputs, pseudo_inputs)
        weights = self.weights.astype(precision)
        mean = np.empty(len(x))
        for start in range(0, len(x), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            rows = ((x[chunk] - self.input_mean) / self.length_scales).astype(precision)
            exponent = rows @ pseudo_inputs.T
            exponent -= pseudo_norms
            exponent -= 0.5 * np.einsum("nd,nd->n", rows, rows)[:, None]
            np.maximum(exponent, LOWEST_EXPONENT, out=exponent)
            mean[chunk] = np.exp(exponent, out=exponent) @ weights
        return mean + self.target_mean
