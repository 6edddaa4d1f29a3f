"""The bins in which information is counted: of one width, or widening with the value."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

_BINS_A_SPREAD = 10
_SKEWED = 2  # the skewness of an exponential distribution
_WIDENING = 10  # far from zero, a widening bin is a tenth of its value


@dataclass(frozen=True)
class Bins:
    """Bins of equal `width`, either in the variable's unit or on the scale k asinh(x / k).

    That scale is the unit itself near zero and a logarithm far from it, so it suits streamflow and snow: it
    takes exact zeros and negative anomalies, and tells low flows apart without a thousand bins for floods.
    """

    width: float
    widen_from: float | None = None
    """The k of that scale."""

    @classmethod
    def suited_to(cls, stations: Iterable[np.ndarray]) -> "Bins":
        """For a variable of which only these observations are known. Round, so that they seldom change."""
        series = [known for values in stations if len(known := values[np.isfinite(values)]) and np.ptp(known)]
        if not series:
            return cls(1)
        width = np.median([values.std() for values in series]) / _BINS_A_SPREAD
        skewness = np.median([np.mean(((z - z.mean()) / z.std()) ** 3) for z in series])
        if skewness < _SKEWED or min(values.min() for values in series) < 0:
            return cls(_rounded(width))
        low = np.median([np.quantile(values[values > 0], 0.25) for values in series])
        # Values that trail off towards zero would otherwise spend most bins on what is as good as nothing.
        width = _rounded(np.clip(low / _WIDENING, width / 20, width))
        return cls(width, _WIDENING * width)

    def evened(self, values: np.ndarray) -> np.ndarray:
        """`values` on the scale on which all bins have one width."""
        return values if self.widen_from is None else self.widen_from * np.arcsinh(values / self.widen_from)

    def restored(self, evened: np.ndarray) -> np.ndarray:
        """The inverse of `evened`."""
        return evened if self.widen_from is None else self.widen_from * np.sinh(evened / self.widen_from)

    def width_at(self, value: Any) -> Any:
        """How wide the bin around `value` is, in the variable's unit."""
        return self.width if self.widen_from is None else self.width * np.hypot(1, value / self.widen_from)

    def numbers(self, values: np.ndarray) -> np.ndarray:
        # The allowance keeps a reading of exactly 0.29 out of the bin below, whatever its rounding.
        return np.floor(self.evened(values) / self.width + 1e-4).astype(np.int64)

    def middles(self, numbers: np.ndarray) -> np.ndarray:
        return self.restored((numbers + 0.5) * self.width)

    def times(self, factor: float) -> "Bins":
        """The same bins for values that are `factor` times as large."""
        return Bins(self.width * factor, self.widen_from and self.widen_from * factor)


def _rounded(width: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten."""
    power, third = divmod(round(3 * np.log10(width)), 3)
    return float(f"{(1, 2, 5)[third]}e{power}")
