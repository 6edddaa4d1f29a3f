"""Which parameters vary together across stations, so that one version's output cannot tell them apart."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

_CORRELATION = 0.8
_LEFT_WITHIN_CLASSES = 0.1  # of a parameter's variance


def varying_together(parameters: Sequence[np.ndarray]) -> list[list[int]]:
    """Groups of positions in `parameters`, each an array (stations, values) that is not constant.

    Two are joined if their values or ranks correlate, or if one follows the classes that a group forms.
    """
    means = np.column_stack([values.mean(axis=1) for values in parameters])
    linear, ranked = (np.abs(unit.T @ unit) / len(means) for unit in np.hsplit(_values_and_ranks(means), 2))
    is_linked = np.maximum(linear, ranked) >= _CORRELATION
    while True:
        count, label = connected_components(is_linked, directed=False)
        groups = [np.flatnonzero(label == number).tolist() for number in range(count)]
        tables = [standardised(np.hstack([parameters[member] for member in group])) for group in groups]
        classes = [np.unique(table, axis=0, return_inverse=True)[1] for table in tables]
        nested = [(a, b) for a, b in permutations(range(count), 2) if _follows(tables[a], classes[b])]
        if not nested:
            return groups
        for a, b in nested:
            is_linked[groups[a][0], groups[b][0]] = True


def settings_in_order(table: np.ndarray) -> np.ndarray:
    """A group's distinct rows, ordered along the direction in which its members vary together."""
    rows = np.unique(table, axis=0)
    columns = _values_and_ranks(rows)
    return rows[np.argsort(columns @ np.linalg.svd(columns, full_matrices=False)[2][0])]


def distances(table: np.ndarray) -> np.ndarray:
    """Squared distances between the rows, with a mean of one. Ranks count too, for skewed values."""
    columns = _values_and_ranks(table)
    products = columns @ columns.T
    squared = np.maximum(np.add.outer(np.diag(products), np.diag(products)) - 2 * products, 0)
    return squared / (squared.mean() or 1)


def standardised(table: np.ndarray) -> np.ndarray:
    """Each column with a mean of zero and a spread of one; a constant column is zero."""
    return (table - table.mean(axis=0)) / np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), np.inf)


def _values_and_ranks(table: np.ndarray) -> np.ndarray:
    return standardised(np.hstack([table, rankdata(table, axis=0)]))


def _follows(table: np.ndarray, classes: np.ndarray) -> bool:
    """Whether stations of one class have nearly the same row. Classes of one station show nothing."""
    sizes = np.bincount(classes)
    if 2 * len(sizes) > len(table):
        return False
    means = np.column_stack([np.bincount(classes, column) for column in table.T]) / sizes[:, None]
    within = np.sum((table - means[classes]) ** 2) / (len(table) - len(sizes))
    return bool(within < _LEFT_WITHIN_CLASSES * table.var(axis=0).sum())
