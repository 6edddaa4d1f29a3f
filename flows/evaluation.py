"""`landaudit.analysis.evaluate`: from objects in memory to scores. It needs no Prefect."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ..dashboard.evaluation import Evaluation
from ..tasks.evaluation.objects import OBSERVED, match_objects
from ..warehouse.errors import UsageError
from ..warehouse.project.monitoring import Verdicts

_DEFAULTS = Verdicts()


def evaluate(
    observed: Any,
    simulated: Any,
    *,
    variable: str | Sequence[str] | None = None,
    units: str | Mapping[str, str] | None = None,
    step: str | None = None,
    stamp: Literal["start", "end"] = "start",
    bin_width: float | None = None,
    verdicts: Verdicts = _DEFAULTS,
) -> Evaluation:
    """Score versions of a model against observations, and judge each against the first.

    `observed` and each value of `simulated`, a mapping from the versions' names, is an xarray, pandas or
    Polars object with times. `variable` says which variables to score, or what unnamed values are. `units`
    are those of objects that state none. `step` is "1h", "3h", "1d" or "1mo"; by default the coarsest of the
    data. `stamp` says which end of its interval a time marks, below a day. `bin_width` is the resolution at
    which information is counted, and `verdicts` holds the keys of `[verdicts]`.
    """
    versions = (
        simulated
        if isinstance(simulated, Mapping) and not hasattr(simulated, "dims")
        else {"model": simulated}
    )
    if not versions or OBSERVED in versions or not all(isinstance(name, str) for name in versions):
        raise UsageError('Give the versions by name, as in evaluate(observed, {"old": old, "new": new}).')
    if stamp not in ("start", "end") or not (bin_width is None or 0 < bin_width < np.inf):
        raise UsageError('`stamp` must be "start" or "end", and `bin_width` a positive number.')
    wanted = [variable] if isinstance(variable, str) else list(variable or ())
    return Evaluation(*match_objects(observed, versions, wanted, units, step, stamp), bin_width, verdicts)
