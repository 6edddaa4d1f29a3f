"""The kernel's exponents for prediction, to base 2, whose powers are the cheapest to take.

One compiled pass scales the rows, multiplies and clips. numpy takes three times as long.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

LOWEST_EXPONENT = -36.0  # far below rounding, and far above the subnormal floats that slow a CPU
TILE_ROWS, TILE_COLUMNS = 6, 16


def exponent_table(points: np.ndarray, precision: type[np.floating]) -> np.ndarray:
    """A column [z, −½|z|², −1] / ln 2 for each point z, which a row [x, 1, ½|x|²] multiplies."""
    half_norms = 0.5 * np.square(points, dtype=np.float64).sum(1)
    table = np.vstack([points.T, -half_norms, np.full(len(points), -1)])
    return (table / math.log(2)).astype(precision, order="C")


@intrinsic
def _multiply_tile(_: Any, left: Any, right: Any, out: Any, column: Any) -> Any:
    """Set one tile's columns of `out`, from `column` on, to those of left @ right. All are C-contiguous.

    numba vectorises only innermost loops, and so would keep the sums in memory. LLVM fits these vectors
    to the registers of whatever CPU it runs on.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = [context.make_array(signature.args[k])(context, builder, values[k]) for k in range(3)]
        vector = ir.VectorType(context.get_value_type(out.dtype), TILE_COLUMNS)
        first_lanes = ir.VectorType(ir.IntType(32), TILE_COLUMNS)(None)
        rows = [cgutils.intp_t(row) for row in range(TILE_ROWS)]

        def element(array: int, *index: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, signature.args[array], arrays[array], index)

        def tile_row(array: int, row: Any) -> Any:
            return builder.bitcast(element(array, row, values[3]), vector.as_pointer())

        def repeated(value: Any) -> Any:
            single = builder.insert_element(vector(None), value, cgutils.int32_t(0))
            return builder.shuffle_vector(single, single, first_lanes)

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, builder.extract_value(arrays[1].shape, 0)) as loop:
            factors = builder.load(tile_row(1, loop.index), align=4)
            for row, total in zip(rows, sums, strict=True):
                factor = repeated(builder.load(element(0, row, loop.index)))
                terms = builder.fmul(factor, factors, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), terms, flags=["contract"]), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), tile_row(2, row), align=4)

    return numba.void(left, right, out, numba.intp), generate


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def fill_exponents(
    x: np.ndarray, mean: np.ndarray, scales: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    """Fill the first rows of `out` for the points (x − mean) · scales. `out` is made of whole tiles."""
    n_rows, n_inputs = x.shape
    if len(mean) != n_inputs or len(scales) != n_inputs or table.shape != (n_inputs + 2, out.shape[1]):
        raise ValueError("the arrays of the posterior do not fit together")
    extended, lowest = np.ones((TILE_ROWS, n_inputs + 2), out.dtype), out.dtype.type(LOWEST_EXPONENT)
    for start in range(0, n_rows, TILE_ROWS):
        for row in range(min(TILE_ROWS, n_rows - start)):
            norm = 0.0
            for k in range(n_inputs):
                value = (x[start + row, k] - mean[k]) * scales[k]
                extended[row, k] = value
                norm += value * value
            extended[row, n_inputs + 1] = 0.5 * norm
        tiles = out[start : start + TILE_ROWS]
        for column in range(0, out.shape[1], TILE_COLUMNS):
            _multiply_tile(extended, table, tiles, column)  # type: ignore[call-arg]
        exponents = tiles.reshape(-1)
        for k in range(len(exponents)):
            exponents[k] = lowest if exponents[k] < lowest else exponents[k]  # NaN stays
