"""The parameters to screen: their bounds, and the constraints that tie some of them together."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np

GROUP_JOINER = "+"


class ParameterSpace:
    """Uniform ranges by name. `ordered` lists chains a ≤ b ≤ …, and `simplexes` sets that add up to 1.

    Raises `ValueError` for inverted bounds and for constraints that repair cannot meet.
    """

    def __init__(
        self,
        bounds: Mapping[str, Sequence[float]],
        ordered: Sequence[Sequence[str]] = (),
        simplexes: Sequence[Sequence[str]] = (),
    ) -> None:
        if not bounds:
            raise ValueError("there are no parameters to screen")
        for name, (low, high) in bounds.items():
            if not (np.isfinite([low, high]).all() and low < high):
                raise ValueError(f"the bounds of {name} must be finite and rising, not [{low:g}, {high:g}]")
            if GROUP_JOINER in name:
                raise ValueError(f"{name}: '{GROUP_JOINER}' joins the members of a group, so no name has one")
        self.names = list(bounds)
        self.low, self.high = np.array(list(bounds.values()), dtype=float).T
        chains = [self._indices(chain) for chain in ordered]
        self.simplexes = [self._indices(members) for members in simplexes]
        self.ceilings = self._ceilings(chains)
        self._check_simplexes()
        self.groups = self._groups([*chains, *self.simplexes])

    @property
    def group_names(self) -> list[str]:
        """What results are reported for: each free parameter, and each constrained set as one."""
        return [GROUP_JOINER.join(self.names[member] for member in group) for group in self.groups]

    def _indices(self, members: Sequence[str]) -> list[int]:
        if len(members) < 2 or len(set(members)) < len(members):
            raise ValueError(f"a constraint needs two or more different parameters, not {list(members)}")
        for name in members:
            if name not in self.names:
                raise ValueError(f"a constraint names {name}, which has no bounds")
        return [self.names.index(name) for name in members]

    def _ceilings(self, chains: list[list[int]]) -> dict[int, list[int]]:
        """For each parameter that must stay below others, those others; the largest comes first."""
        above: dict[int, list[int]] = {}
        for chain in chains:
            for smaller, larger in pairwise(chain):
                above.setdefault(smaller, []).append(larger)
        try:
            order = [index for index in TopologicalSorter(above).static_order() if index in above]
        except CycleError as error:
            circle = " ≤ ".join(self.names[index] for index in reversed(error.args[1]))
            raise ValueError(f"the constraints go round in a circle: {circle}") from None
        for smaller in order:
            for larger in above[smaller]:
                a, b, floor = self.names[smaller], self.names[larger], self.low[smaller]
                if floor >= self.high[larger]:
                    raise ValueError(f"{a} ≤ {b} is impossible: {a} starts at {floor:g}, where {b} has ended")
                if floor >= self.low[larger]:
                    raise ValueError(
                        f"{a} ≤ {b} needs room for {a} below every value of {b}: "
                        f"raise the lower bound of {b} above {floor:g}"
                    )
        return {index: above[index] for index in order}

    def _check_simplexes(self) -> None:
        repaired = set(self.ceilings)
        for members in self.simplexes:
            least, most = self.low[members].sum(), self.high[members].sum()
            if not least + 1e-9 < 1 < most - 1e-9:
                listed = " + ".join(self.names[member] for member in members)
                raise ValueError(
                    f"{listed} = 1 is impossible or leaves nothing to vary: "
                    f"the bounds allow sums from {least:g} to {most:g}"
                )
            if shared := repaired.intersection(members):
                raise ValueError(
                    f"{self.names[min(shared)]} is in a sum and is also repaired for another constraint; "
                    "one repair would undo the other"
                )
            repaired.update(members)

    def _groups(self, constraints: list[list[int]]) -> list[list[int]]:
        label = np.arange(len(self.names))
        for members in constraints:
            label[np.isin(label, label[members])] = label[members].min()
        return [np.flatnonzero(label == first).tolist() for first in np.unique(label)]
