"""Information: the mean over rows of ln p(z | ŷ) − ln p(z), by histograms made without the row's group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from .bins import Bins

MAX_GROUPS = 80
"""More groups than this are left out several at a time, which costs little and bounds the memory."""

_MAX_BINS = 512  # finer bins of z are merged, which leaves the information as it was
_MARGINAL_WIDTHS = (0.0, 1.0, 2.0, 4.0, 8.0, 24.0)
_N_TIME_BLOCKS = 10
_LEAST_WEIGHT = 0.02


class _Smoothing(NamedTuple):
    z_width: float  # in bins
    quantile_width: float  # as a fraction of the quantile bins of ŷ
    follows_ridge: bool = False
    is_evened: bool = False  # where stations differ more than days do, a long record is still one sample


_SMOOTHINGS = (
    *(
        _Smoothing(z, quantiles)
        for z, quantiles in [(0, 0), (0, 0.03), (1, 0.01), (2, 0.06), (4, 0.02), (8, 0.1)]
    ),
    *(_Smoothing(z, quantiles, is_evened=True) for z, quantiles in [(8, 0.1), (24, 0.02)]),
    _Smoothing(0, 0.08, follows_ridge=True),
    _Smoothing(2, 0.2, follows_ridge=True),
    _Smoothing(4, 1, follows_ridge=True),
    _Smoothing(4, 1, follows_ridge=True, is_evened=True),
)


@dataclass(frozen=True, eq=False)
class Histograms:
    """Counts of z against ŷ by group, and the blend of smoothings that best predicts a group left out."""

    bins: Bins
    first_bin: int
    edges: np.ndarray
    counts: np.ndarray
    """By group, quantile bin of ŷ and bin of z."""
    marginal_weights: np.ndarray
    joint_weights: np.ndarray
    """Of p(z), and then of each smoothing."""

    @classmethod
    def fit(cls, observed: np.ndarray, predicted: np.ndarray, groups: np.ndarray, bins: Bins) -> "Histograms":
        """`groups` count from 0. Rows without a prediction are left out."""
        if not (known := np.isfinite(predicted)).all():
            observed, predicted, groups = observed[known], predicted[known], groups[known]
        if not len(observed):
            observed, predicted, groups = np.zeros(1), np.zeros(1), np.zeros(1, int)
        merged = max(1, np.ceil(np.ptp(bins.evened(observed)) / bins.width / _MAX_BINS))
        bins = replace(bins, width=float(bins.width * merged))
        numbers = bins.numbers(observed)
        first_bin = int(numbers.min()) - 1  # one spare bin on each side takes later extremes
        n_quantiles = int(np.clip(len(observed) ** 0.4, 4, 128))
        thinned = predicted[:: 1 + len(predicted) // 500_000]
        edges = np.unique(np.quantile(thinned, np.arange(1, n_quantiles) / n_quantiles, method="lower"))
        shape = (min(int(groups.max()) + 1, MAX_GROUPS), len(edges) + 1, int(numbers.max()) - first_bin + 2)
        cells = (groups % MAX_GROUPS, _edges_below(edges, predicted), numbers - first_bin)
        counts = np.bincount(np.ravel_multi_index(cells, shape), minlength=np.prod(shape)).reshape(shape)

        others, by_group = _without_each_group(counts)[:, :-1], counts.sum(1)
        marginals = _marginals(others)
        marginal_weights = _best_blend(marginals[:, by_group > 0], by_group[by_group > 0])
        marginal = np.tensordot(marginal_weights, marginals, 1)
        seen = np.flatnonzero(counts)
        joints = [_conditional(others, marginal, smoothing).ravel()[seen] for smoothing in _SMOOTHINGS]
        shrunk = marginal[seen // (shape[1] * shape[2]), seen % shape[2]]
        joint_weights = _best_blend(np.array([shrunk, *joints]), counts.ravel()[seen])
        joint_weights[1:][joint_weights[1:] < _LEAST_WEIGHT] = 0  # not worth computing at each scoring
        joint_weights /= joint_weights.sum()
        compact = counts.astype(np.min_scalar_type(counts.max()))
        return cls(bins, first_bin, edges, compact, marginal_weights, joint_weights)

    def score(self, observed: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Each row's information in nats. A row without a prediction earns none."""
        slots = np.minimum(groups % MAX_GROUPS, len(self.counts))
        scores = self._log_ratios[slots, _edges_below(self.edges, predicted), self._bin_of(observed)]
        return np.where(np.isfinite(predicted), scores, np.float32(0))

    def on_even_scale(self) -> "Histograms":
        """The same histograms, for values that have gone through `bins.evened`."""
        return replace(self, bins=Bins(self.bins.width), edges=self.bins.evened(self.edges))

    def surprise(self, observed: np.ndarray) -> np.ndarray:
        """−ln p(z) of each row. Its mean over the rows that were counted is their entropy."""
        counts = self.counts.sum((0, 1))
        return -np.log(np.maximum(counts, 1) / counts.sum()).astype(np.float32)[self._bin_of(observed)]

    def _bin_of(self, observed: np.ndarray) -> np.ndarray:
        return np.clip(self.bins.numbers(observed) - self.first_bin, 0, self.counts.shape[2] - 1)

    @cached_property
    def _log_ratios(self) -> np.ndarray:
        others = _without_each_group(self.counts)
        if np.count_nonzero(self.counts.sum((0, 1))) < 2:  # nothing varies, so there is nothing to know
            return np.zeros_like(others[0])
        marginal = np.tensordot(self.marginal_weights, _marginals(others), 1)
        blend = np.zeros_like(others[0]) + self.joint_weights[0] * marginal[:, None]
        for weight, smoothing in zip(self.joint_weights[1:], _SMOOTHINGS, strict=True):
            if weight:
                blend += weight * _conditional(others, marginal, smoothing)
        return np.log(blend / marginal[:, None])


def _edges_below(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`np.searchsorted` for up to 255 edges. On many values, comparing with each is five times as fast."""
    if len(values) < 8000:
        return np.searchsorted(edges, values)
    count = np.zeros(len(values), np.uint8)
    for edge in edges:
        count += (values > edge).view(np.uint8)
    return count


def _without_each_group(counts: np.ndarray) -> np.ndarray:
    """The counts of all other groups, as they are and evened out. A last group, for later ones, has all."""
    sizes = np.maximum(counts.sum((1, 2), keepdims=True), 1)
    both = np.stack([counts, counts * np.minimum(sizes.mean() / sizes, 3)], dtype=np.float32)
    total = both.sum(1, keepdims=True)
    return np.concatenate([np.maximum(total - both, 0), total], axis=1)


def _kernel(size: int, width: float) -> np.ndarray:
    """Row i spreads bin i over its neighbours and loses no mass."""
    if width < 0.2:
        return np.eye(size, dtype=np.float32)
    distance = np.abs(np.subtract.outer(np.arange(size), np.arange(size))) / width
    weights = np.where(distance < 6, np.exp(-0.5 * np.minimum(distance, 6) ** 2), 0)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _marginals(others: np.ndarray) -> np.ndarray:
    counts, n_bins = others.sum(2), others.shape[3]
    counts += (1e-3 * counts.sum(2, keepdims=True) + 1) / n_bins
    counts /= counts.sum(2, keepdims=True)
    return np.concatenate([counts @ _kernel(n_bins, width) for width in _MARGINAL_WIDTHS])


def _conditional(others: np.ndarray, marginal: np.ndarray, smoothing: _Smoothing) -> np.ndarray:
    others = others[int(smoothing.is_evened)]
    _, n_quantiles, n_bins = others.shape
    # A bin of ŷ that only the left-out group reaches falls back on p(z).
    prior = (1 + 0.01 * others.sum((1, 2), keepdims=True) / n_quantiles) * marginal[:, None]
    across = _kernel(n_quantiles, smoothing.quantile_width * n_quantiles)
    lent = _along_the_ridge(others, prior, across) if smoothing.follows_ridge else across.T @ others
    counts = lent @ _kernel(n_bins, smoothing.z_width)
    counts += prior
    counts /= counts.sum(2, keepdims=True)
    return counts


def _along_the_ridge(others: np.ndarray, prior: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Let neighbouring bins of ŷ lend the shape of their errors, and not their mean."""
    n_groups, n_quantiles, n_bins = others.shape
    bins, rank = np.arange(n_bins, dtype=np.float32), np.linspace(-1, 1, n_quantiles)
    sizes, totals = others.sum(2) + prior.sum(2), others @ bins + prior @ bins
    # A local line through the means follows the ridge to its ends, where an average would flatten it.
    n, x, xx, y, xy = (m @ across for m in (sizes, sizes * rank, sizes * rank**2, totals, totals * rank))
    slope = (xy - x * y / n) / (xx - x * x / n + 1e-9 * n)
    centres = np.clip(np.rint((y + slope * (n * rank - x)) / n), 0, n_bins - 1).astype(np.intp)
    starts = (np.arange(n_groups)[:, None], np.arange(n_quantiles), centres.max() - centres)
    errors = np.zeros((n_groups, n_quantiles, n_bins + np.ptp(centres)), np.float32)
    sliding_window_view(errors, n_bins, axis=2, writeable=True)[starts] = others
    return sliding_window_view(across.T @ errors, n_bins, axis=2)[starts]


def _best_blend(probabilities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The weights that make the counted cells likeliest.

    Expectation-maximisation crawls among look-alike smoothings, so its step grows for as long as it gains.
    """
    shares = (counts / counts.sum()).astype(np.float32)
    weights = pull = np.ones(len(probabilities), np.float32)
    best, stride = -np.inf, 1.0
    for _ in range(60):
        trial = np.maximum(weights * (pull / pull.max()) ** stride, 1e-12)
        trial = np.maximum(trial / trial.sum(), 1e-5)
        blend = trial @ probabilities / trial.sum()
        if (score := np.sum(shares * np.log(blend), dtype=np.float64)) >= best:
            weights, pull, best, stride = trial, probabilities @ (shares / blend), score, stride * 1.6
        else:
            stride = max(stride / 4, 1)
    return weights / weights.sum()


def numbered(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Number the distinct rows of `columns` from 0, in order."""
    numbers = np.zeros(len(columns[0]), int)
    for column in columns:
        ranks = np.unique(column, return_inverse=True)[1]
        numbers = np.unique(numbers * len(ranks) + ranks, return_inverse=True)[1]
    return numbers


def plug_in_entropy(*bins: np.ndarray) -> float:
    """The joint entropy of bin numbers, from their raw frequencies."""
    frequencies = np.bincount(numbered(bins)) / len(bins[0])
    return float(-frequencies @ np.log(frequencies))


def information(
    observed: ArrayLike,
    simulated: ArrayLike,
    *,
    bin_width: float,
    bins_widen_from: float | None = None,
    groups: ArrayLike | None = None,
    method: Literal["held-out", "paper"] = "held-out",
) -> float:
    """The information that `simulated` holds about `observed`, in nats.

    `held-out` scores each row by histograms built without its group (a station, say), and so is a lower
    bound; without `groups`, or with only one, ten consecutive blocks of rows serve. `paper` is the plug-in
    H(z) + H(y) − H(z, y) of Nearing et al. (2016), which small samples inflate.
    For a skewed variable, `bins_widen_from` is the value above which bins widen in proportion to it.
    Pairs with a NaN are left out.
    """
    z, y = np.asarray(observed, float), np.asarray(simulated, float)
    labels = np.zeros(z.shape, int) if groups is None else np.asarray(groups)
    if z.ndim != 1 or y.shape != z.shape or labels.shape != z.shape:
        raise ValueError(f"expected flat arrays of one length, got {z.shape}, {y.shape} and {labels.shape}")
    if not 0 < bin_width < np.inf:
        raise ValueError(f"bin_width must be a positive number, got {bin_width}")
    if bins_widen_from is not None and not 0 < bins_widen_from < np.inf:
        raise ValueError(f"bins_widen_from must be a positive number, got {bins_widen_from}")
    bins, paired = Bins(bin_width, bins_widen_from), np.isfinite(z) & np.isfinite(y)
    z, y = z[paired], y[paired]
    if len(z) < 2:
        raise ValueError(f"information needs at least 2 pairs without NaN, got {len(z)}")
    if method == "paper":
        z_bins, y_bins = bins.numbers(z), bins.numbers(y)
        return plug_in_entropy(z_bins) + plug_in_entropy(y_bins) - plug_in_entropy(z_bins, y_bins)
    if method != "held-out":
        raise ValueError(f"method must be 'held-out' or 'paper', got {method!r}")
    numbers = np.unique(labels[paired], return_inverse=True)[1]
    if not numbers.any():
        numbers = np.arange(len(z)) * _N_TIME_BLOCKS // len(z)
    return float(Histograms.fit(z, y, numbers, bins).score(z, y, numbers).mean(dtype=np.float64))
