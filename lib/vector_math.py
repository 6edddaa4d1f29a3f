"""exp and log for compiled loops, which a call to the C library would stop from vectorising.

They agree with it to about 1e-14.
"""

import math

import numpy as np
from numba import njit

_LN2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_LOG_SERIES = tuple(2 / power for power in range(19, 0, -2))


@njit(cache=True, inline="always")
def vector_exp(x: float, limit: float = 300.0) -> float:
    """exp of `x` held within ±`limit`, which must be under 708."""
    x = min(max(x, -limit), limit)
    twos = np.floor(x * (1 / _LN2) + 0.5)
    rest, series = x - twos * _LN2, 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return series * np.int64((np.int64(np.int32(twos)) + 1023) << 52).view(np.float64)


@njit(cache=True, inline="always", error_model="numpy")
def vector_log(x: float) -> float:
    bits = np.float64(x).view(np.int64)
    twos = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a mantissa between √½ and √2
    mantissa = np.int64(bits - (twos << 52)).view(np.float64)
    ratio, series = (mantissa - 1) / (mantissa + 1), 0.0
    for coefficient in _LOG_SERIES:
        series = series * (ratio * ratio) + coefficient
    return series * ratio + np.int32(twos) * _LN2
