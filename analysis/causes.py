"""The cause of a change, from what the project file says of two versions. What it does not say is not known.

The split of the missing information cannot tell: halving the rain costs the forcing no information.
"""

from collections.abc import Collection, Hashable
from itertools import pairwise
from typing import NamedTuple

from ..warehouse import Snapshot
from ..warehouse.parameters import parameters_version
from ..warehouse.project import Project
from ..warehouse.project.models import Model
from .wording import listed

FACTORS = ("forcing", "parameters", "structure")

_KEYS = {
    "forcing": "`forcing`",
    "parameters": "`parameters` or `parameter_label`",
    "structure": "`structure`",
}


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
        contents = {name: parameters_version(snapshot, name) for name in project.parameters}
        self._models = project.models
        self.makeup = {name: _makeup(model, contents) for name, model in project.models.items()}

    def differences(self, old: str, new: str) -> list[str]:
        """What differs or may differ. Code without a label may differ from any other."""
        pairs = zip(FACTORS, self.makeup[old], self.makeup[new], strict=True)
        return [f for f, a, b in pairs if a != b or (f == "structure" and a is None and old != new)]

    def cause(self, old: str, new: str, scored: Collection[str], is_identical: bool = False) -> Cause:
        """`scored` are the versions that may serve as steps between the two."""
        factors, unknown = self.differences(old, new), self._undeclared(old, new)
        if set(factors) <= set(unknown):  # nothing is declared to differ
            if is_identical:
                return Cause(None, "Nothing is declared to differ, and the output is the same.")
            if len(unknown) == 1 and factors:
                same = listed([factor for factor in FACTORS if factor not in factors])
                return Cause(factors[0], f"The {same} are the same, so only the {factors[0]} can differ.")
            return Cause("not separable", _what_to_declare(unknown))
        if len(factors) == 1:
            proviso = (
                f" That holds if they share their {listed(unknown)}, which neither declares."
                if unknown
                else ""
            )
            return Cause(factors[0], f"Only the {self._describe(factors[0], old, new)}.{proviso}")
        way = self._furthest([old], new, scored)
        if way[-1] != new:
            return Cause("not separable", self._what_would_settle(old, new, way[-1]))
        steps = tuple(Step(self.differences(a, b)[0], a, b) for a, b in pairwise(way))
        note = f"They differ in {listed(factors)}, which are separated through {listed(way[1:-1])}."
        return Cause("several", note, steps)

    def _undeclared(self, old: str, new: str) -> list[str]:
        """The factors that either version, or both, leave open."""
        return [f for f, *its in zip(FACTORS, self.makeup[old], self.makeup[new], strict=True) if None in its]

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
        names = [
            f"{factor} {label!r}" if (label := self._label(factor, new)) else f"the {factor} of {new!r}"
            for factor in self.differences(reached, new)[:-1]
        ]
        runs = [f"with {names[0]}", *(f"again with {name} as well" for name in names[1:])]
        factors, unknown = self.differences(old, new), self._undeclared(old, new)
        known, open_ = ([f for f in factors if (f in unknown) == is_open] for is_open in (False, True))
        advice = f"To separate these, run the code of {reached!r} {', and '.join(runs)}"
        if not open_:
            return f"They differ in {listed(known)}. {advice}."
        return (
            f"They differ in {listed(known)}, and may differ in {listed(open_)}, which is left "
            f"open. If that is the same, give both one label ({listed([_KEYS[f] for f in open_])}). {advice}."
        )

    def _label(self, factor: str, name: str) -> str | None:
        model = self._models[name]
        return (factor == "parameters" and model.parameter_label) or getattr(model, factor)

    def _describe(self, factor: str, old: str, new: str) -> str:
        before, after = (self._label(factor, name) for name in (old, new))
        verb = "differ" if factor == "parameters" else "differs"
        is_named = before and after and before != after
        return f"{factor} {verb}: {after!r} in place of {before!r}" if is_named else f"{factor} {verb}"


def _makeup(model: Model, contents: dict[str, str | None]) -> tuple[Hashable, ...]:
    """A value for each of `FACTORS`; None where it is not declared. The built-in model has its own."""
    table = contents.get(model.parameters or "") or model.parameters
    code = model.structure or model.run
    has_parameters = table or model.parameter_label or model.run
    return (
        model.forcing,
        (table, model.parameter_label) if has_parameters else None,
        code and (code, model.assimilates),
    )


def _what_to_declare(unknown: list[str]) -> str:
    if not unknown:
        return (
            "The project file gives both the same forcing, parameters and structure, yet they differ. Give "
            "the one whose code changed another `structure`, or a recalibrated one a `parameter_label`."
        )
    return (
        f"The cause is not known, since the project file does not declare the {listed(unknown)} of both. "
        f"Give each version {', and '.join(_KEYS[factor] for factor in unknown)}."
    )
