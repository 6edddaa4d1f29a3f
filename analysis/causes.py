"""The cause of a change, from what differs between two versions.

The split of the missing information cannot tell: halving the rain costs the forcing no information.
"""

from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from ..warehouse import Snapshot
from ..warehouse.parameters import parameters_version
from ..warehouse.project import Project
from .wording import listed

FACTORS = ("forcing", "parameters", "structure")


class Step(NamedTuple):
    cause: str
    from_model: str
    to_model: str


class Cause(NamedTuple):
    cause: str | None
    note: str
    steps: tuple[Step, ...] = ()


class Lineage:
    """What each version of a project is made of."""

    def __init__(self, snapshot: Snapshot, project: Project) -> None:
        # Parameter sets are told apart by their content, so that a copy under a new name is no change.
        parameter_versions = {name: parameters_version(snapshot, name) for name in project.parameters}
        self._models = project.models
        self.makeup = {
            name: (
                model.forcing,
                parameter_versions.get(model.parameters or "") or model.parameters,
                # An unlabelled version's code may differ from every other's.
                (model.structure or model.run or ("unlabelled", name), model.assimilates),
            )
            for name, model in project.models.items()
        }

    def differences(self, old: str, new: str) -> list[str]:
        return [f for f, a, b in zip(FACTORS, self.makeup[old], self.makeup[new], strict=True) if a != b]

    def cause(self, old: str, new: str, scored: Collection[str], is_identical: bool = False) -> Cause:
        """`scored` are the versions that may serve as steps between the two."""
        factors = self.differences(old, new)
        if not factors and is_identical:
            return Cause(None, "The versions have the same forcing, parameters and structure.")
        if not factors:
            note = "The project file gives both the same forcing, parameters and structure, yet they differ."
            return Cause("not separable", f"{note} Give the one whose code changed another `structure`.")
        if len(factors) == 1:
            return Cause(factors[0], f"Only the {self._describe(factors[0], old, new)}.")
        way = self._furthest([old], new, scored)
        if way[-1] != new:
            return Cause("not separable", self._what_would_settle(old, new, way[-1]))
        steps = tuple(Step(self.differences(a, b)[0], a, b) for a, b in pairwise(way))
        note = f"They differ in {listed(factors)}, which are separated through {listed(way[1:-1])}."
        return Cause("several", note, steps)

    def _furthest(self, way: list[str], goal: str, scored: Collection[str]) -> list[str]:
        """The longest continuation of `way` in which each step takes on one more of the goal's factors."""
        left = len(self.differences(way[-1], goal))
        if left == 1:
            return [*way, goal]
        onward = (
            self._furthest([*way, name], goal, scored)
            for name in self.makeup
            if name in scored
            and len(self.differences(way[-1], name)) == 1
            and len(self.differences(name, goal)) == left - 1
        )
        return max(onward, key=len, default=way)

    def _what_would_settle(self, old: str, new: str, reached: str) -> str:
        goal, inputs = self._models[new], self.differences(reached, new)[:-1]
        names = [f"{factor} {getattr(goal, factor)!r}" for factor in inputs]
        if goal.parameters is None and "parameters" in inputs:
            names[-1] = f"the parameters of {new!r}"
        runs = [f"with {names[0]}", *(f"again with {name} as well" for name in names[1:])]
        note = f"They differ in {listed(self.differences(old, new))}."
        advice = f"To separate these, run the code of {reached!r} {', and '.join(runs)}"
        if not self._is_unlabelled(old, new):
            return f"{note} {advice}."
        known = listed(self.differences(old, new)[:-1])
        return (
            f"They differ in {known}, and without `structure` labels they may differ in code too. "
            f"If the code is the same, give both one label. {advice}, and label the two alike."
        )

    def _is_unlabelled(self, *names: str) -> bool:
        return any(not (self._models[name].structure or self._models[name].run) for name in names)

    def _describe(self, factor: str, old: str, new: str) -> str:
        before, after = (getattr(self._models[name], factor) for name in (old, new))
        verb = "differ" if factor == "parameters" else "differs"
        is_named = before and after and before != after
        return f"{factor} {verb}: {after!r} in place of {before!r}" if is_named else f"{factor} can differ"
