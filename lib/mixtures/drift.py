"""How much the joint density of observed and simulated moves from year to year."""

from itertools import pairwise

import numpy as np

from .classes import groups
from .mixture import l2_correlation
from .regions import Regionalisation


def yearly_drift(study: Regionalisation) -> list[tuple[int, int, float]]:
    """Each year, the one with pairs before it, and their L2 correlation.

    Only sites and calendar months that both years have take part, or a new station or a part of a year
    would pass for drift.
    """
    months = study.pairs.day.astype("datetime64[M]").astype(np.int64)
    cell = study.pairs.site * 12 + months % 12
    found = []
    for (earlier, before), (later, after) in pairwise(groups(1970 + months // 12)):
        shared = before[np.isin(cell[before], cell[after])], after[np.isin(cell[after], cell[before])]
        if not any(study.obstacle(rows) for rows in shared):
            found.append(
                (later, earlier, l2_correlation(*(study.fit_rows(rows, "class") for rows in shared)))
            )
    return found
