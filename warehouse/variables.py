"""The registry of variables, whose entries are in `variables.toml`."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Variable:
    name: str
    description: str
    unit: str
    lowest: float
    highest: float
    _: KW_ONLY
    is_sum: bool = False
    bin_width: float | None = None
    """Resolution at which information is counted, of a day's value. None: chosen from the observations."""
    bins_widen_from: float | None = None
    """For a skewed variable: above this value, bins widen in proportion to the value."""
    role: Literal["target", "weather", "other"] = "target"
    """Weather drives a model, and is scored only if `targets` names it. An `other` is never scored."""
    kind: Literal["flux", "flow", "snow", "soil"] | None = None
    """A flux is zero as a model's run starts. Flow has a duration curve. Snow has a peak and a melt-out,
    and remembers a wrong storm all winter. The split fits simple stores to flow, snow and soil water."""
    is_carbon: bool = False
    """Whether a mass in a file's unit is one of carbon, which is converted to moles."""
    stand_in: str | None = None
    """What is scored in its place for a version that lacks it."""
    is_conditioned: bool = False
    layer_bottom_m: float | None = None
    paper_record_hours: int = 17_520
    """How much of each station's record the recipe of Nearing et al. (2016) takes."""

    def limits(self, *, is_simulated: bool) -> tuple[float, float]:
        """Beyond these a value is impossible. A model gets three widths more: its errors must count."""
        slack = 3 * (self.highest - self.lowest) * is_simulated
        return self.lowest - slack, self.highest + slack


_ENTRIES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))

BUILT_IN = {
    name: Variable(name, **{key: value for key, value in entry.items() if key not in ("names", "units")})
    for name, entry in _ENTRIES.items()
}

_IN_FORCE: ContextVar[Mapping[str, Variable]] = ContextVar("variables", default=BUILT_IN)


class _InForce(Mapping[str, Variable]):
    def __getitem__(self, name: str) -> Variable:
        return _IN_FORCE.get()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_IN_FORCE.get())

    def __len__(self) -> int:
        return len(_IN_FORCE.get())


VARIABLES: Mapping[str, Variable] = _InForce()
"""The built-in variables, with those of the project that this thread is working on."""


@contextmanager
def in_force(own: Iterable[Variable]) -> Iterator[None]:
    """Within this block, `VARIABLES` has a project's own variables and overrides, and no other project's."""
    token = _IN_FORCE.set(BUILT_IN | {variable.name: variable for variable in own})
    try:
        yield
    finally:
        _IN_FORCE.reset(token)


def own_variables() -> tuple[Variable, ...]:
    """What another process must put `in_force` to see the same registry."""
    return tuple(variable for name, variable in VARIABLES.items() if variable != BUILT_IN.get(name))


def names_of(provider: str) -> dict[str, tuple[str, ...]]:
    """By variable, the formulas that give it from this provider's own names, with the best first."""
    known = {variable: entry.get("names", {}).get(provider) for variable, entry in _ENTRIES.items()}
    return {variable: tuple(formulas) for variable, formulas in known.items() if formulas}


def columns_of(provider: str) -> dict[str, tuple[str, str]]:
    """The variable and the unit behind each name of a provider whose files state no units."""
    return {
        name: (variable, _ENTRIES[variable].get("units", {}).get(provider, BUILT_IN[variable].unit))
        for variable, (name,) in names_of(provider).items()
    }


def default_targets() -> list[str]:
    """The variables that are scored without being asked for, wherever both sides have them."""
    return [name for name, variable in VARIABLES.items() if variable.role == "target"]


def possible_targets() -> list[str]:
    return [name for name, variable in VARIABLES.items() if variable.role != "other"]


CONDITIONED = {name: its.bin_width for name, its in BUILT_IN.items() if its.is_conditioned and its.bin_width}
"""The targets that get conditional densities, each with its bin's width."""

LAYERS = {name: variable.layer_bottom_m for name, variable in BUILT_IN.items() if variable.layer_bottom_m}
"""Depth of each layer's lower edge, in metres."""

WEATHER = tuple(name for name, variable in BUILT_IN.items() if variable.role == "weather")
"""What counts as forcing. A flux or soil moisture that came in the same file never reaches a regression."""
