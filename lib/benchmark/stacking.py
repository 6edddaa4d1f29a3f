"""Combine predictors as a mixture of their densities, weighted without the rows that it scores.

Picking one winner without the scored station fails at a near tie: each station then gets the predictor that
is worse there, and the result fell 0.07 nats below either on real stations. Weights move smoothly, and a
mixture of valid densities is still one, so the bound holds.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from .station import spread

_N_FOLDS = 10
_SAMPLE_ROWS = 40_000
_LEAST_WEIGHT = 0.03
_N_ROUNDS = 30  # stopping early keeps near-equal predictors at near-equal weights


@dataclass(frozen=True, eq=False)
class _Weighted:
    names: list[str]
    weights: np.ndarray
    """By fold of groups, and predictor."""

    def average(self, columns: Mapping[str, np.ndarray], group: np.ndarray) -> np.ndarray:
        fold = group % _N_FOLDS
        return np.sum([self.weights[fold, k] * columns[name] for k, name in enumerate(self.names)], axis=0)


class Stack(_Weighted):
    @classmethod
    def only(cls, name: str) -> "Stack":
        return cls([name], np.ones((_N_FOLDS, 1), np.float32))

    @classmethod
    def fit(cls, nats: Mapping[str, np.ndarray], group: np.ndarray) -> "Stack":
        """Weigh predictors by their row scores `nats`, by expectation-maximisation in all folds at once."""
        rows = spread(np.arange(len(group)), _SAMPLE_ROWS)
        ratios = np.exp([scores[rows] for scores in nats.values()])
        elsewhere = (group[rows] % _N_FOLDS != np.arange(_N_FOLDS)[:, None]).astype(np.float32)
        weights = np.ones((_N_FOLDS, len(nats)), np.float32)
        for _ in range(_N_ROUNDS):
            weights = weights * ((elsewhere / (weights @ ratios)) @ ratios.T) + 1e-6
            weights /= weights.sum(1, keepdims=True)
        weights[weights < _LEAST_WEIGHT] = 0
        kept = np.flatnonzero(weights.any(0))
        names = [name for column, name in enumerate(nats) if column in kept]
        return cls(names, weights[:, kept] / weights.sum(1, keepdims=True))

    def score(self, nats: Mapping[str, np.ndarray], group: np.ndarray) -> np.ndarray:
        if len(self.names) == 1:
            return nats[self.names[0]]
        return np.log(self.average({name: np.exp(nats[name]) for name in self.names}, group))

    def winner(self, group: int | None = None) -> str:
        """The heaviest predictor for a group, or over all."""
        weights = self.weights.mean(0) if group is None else self.weights[group % _N_FOLDS]
        return self.names[int(weights.argmax())]


class Blend(_Weighted):
    """A weighted mean of the predictions themselves, in which their separate errors partly cancel."""

    @classmethod
    def fit(cls, predictions: Mapping[str, np.ndarray], observed: np.ndarray, group: np.ndarray) -> "Blend":
        rows = spread(np.arange(len(group)), _SAMPLE_ROWS)
        errors, fold = _tamed_errors(predictions, observed, rows), group[rows] % _N_FOLDS
        weights = [least_error_weights(errors[fold != k]) for k in range(_N_FOLDS)]
        return cls(list(predictions), np.array(weights, np.float32))


def _tamed_errors(
    predictions: Mapping[str, np.ndarray], observed: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Information counts an error against the usual size, so the largest ones must not decide alone."""
    errors = np.column_stack([values[rows] - observed[rows] for values in predictions.values()])
    squares = np.mean(errors**2, axis=1, keepdims=True)
    return errors / np.sqrt(squares + 4 * np.median(np.nan_to_num(squares)) + 1e-30)


def least_error_weights(errors: np.ndarray) -> np.ndarray:
    """The weights, none negative and summing to one, that give the columns' sum its least square.

    A negative weight or an intercept could read the held-out rows back from how the folds differ.
    """
    errors = errors[np.isfinite(errors).all(1)].astype(np.float64)
    products = errors.T @ errors
    products = products / (products.trace() or 1) + 1e-6 * np.eye(len(products))
    root = np.linalg.cholesky(products)
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(root))))[0]
    return weights / weights.sum()
