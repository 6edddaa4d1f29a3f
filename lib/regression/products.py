"""Batched matrix products that skip the zeros of triangles and the mirror half of symmetric results."""

import torch
from torch import Tensor

_BLOCK = 128
_ONEDNN_FROM_MULTIPLICATIONS = 4_000_000
_SMALLEST_PIVOT = 1e-5  # relative to its diagonal element


def product(left: Tensor, right: Tensor) -> Tensor:
    """left @ right. Large float32 products on a CPU go to oneDNN, which beats torch's default on AMD."""
    if (
        len(left) == 1
        and left.numel() * right.shape[-1] >= _ONEDNN_FROM_MULTIPLICATIONS
        and left.is_cpu
        and left.dtype == torch.float32
        and torch.backends.mkldnn.is_available()
    ):
        # oneDNN takes either dense layout; given gaps, it falls back to a loop a thousand times slower.
        dense = right[0] if right[0].T.is_contiguous() else right[0].contiguous()
        return torch.ops.mkldnn._linear_pointwise(left, dense.T, None, "none", [], "")
    return torch.bmm(left, right)


def _blocks(size: int) -> list[slice]:
    return [slice(start, min(start + _BLOCK, size)) for start in range(0, size, _BLOCK)]


def _stack(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


class Triangle:
    """A triangular matrix, cut once into bands of rows for many products."""

    def __init__(self, matrix: Tensor, *, upper: bool) -> None:
        self._bands = []
        for rows in _blocks(matrix.shape[1]):
            columns = slice(rows.start, None) if upper else slice(rows.stop)
            self._bands.append((matrix[:, rows, columns].contiguous(), columns))

    def __matmul__(self, right: Tensor) -> Tensor:
        return _stack([product(band, right[:, columns]) for band, columns in self._bands])


def add_lower_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    """Add left @ rightᵀ, known to be symmetric, to `total`. Only the lower triangle is complete."""
    for rows in _blocks(left.shape[1]):
        total[:, rows, : rows.stop].add_(product(left[:, rows], right[:, : rows.stop].mT))


def mirrored(lower: Tensor) -> Tensor:
    """Complete, in place, what `add_lower_product` has summed."""
    for rows in _blocks(lower.shape[1])[1:]:
        lower[:, : rows.start, rows] = lower[:, rows, : rows.start].mT
    return lower


def _cholesky(matrix: Tensor) -> Tensor:
    """A float32 sum over many equal rows can lose a pivot in its rounding: then the diagonal is raised."""
    diagonal = matrix.diagonal(dim1=1, dim2=2)
    for raise_by in (_SMALLEST_PIVOT, 1e-4, 1e-3):
        factor, failure = torch.linalg.cholesky_ex(matrix)
        pivots = factor.diagonal(dim1=1, dim2=2).square()
        is_lost = (pivots < _SMALLEST_PIVOT * diagonal).any(dim=1) | failure.bool()
        if not is_lost.any():
            return factor
        matrix = matrix + torch.diag_embed(diagonal * is_lost[:, None] * raise_by)
    return torch.linalg.cholesky(matrix)


def inverse_cholesky(matrix: Tensor) -> Tensor:
    """L⁻¹, where LLᵀ has the lower triangle of `matrix`."""
    factor = _cholesky(matrix)
    inverse = torch.zeros_like(matrix)
    inverse.diagonal(dim1=1, dim2=2).fill_(1)
    for rows in _blocks(matrix.shape[1]):
        known = slice(rows.stop)
        inverse[:, rows, known] = torch.linalg.solve_triangular(
            factor[:, rows, rows], inverse[:, rows, known], upper=False
        )
        if rows.stop < matrix.shape[1]:
            below = slice(rows.stop, None)
            inverse[:, below, known].baddbmm_(factor[:, below, rows], inverse[:, rows, known], alpha=-1)
    return inverse
