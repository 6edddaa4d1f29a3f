"""Turn a provider's variables at the stations into the registry's, by formulas such as `Rainf + Snowf`.

A formula is a name, a signed sum (`-Qle`, `SWnet + LWnet`), or a list of those: the layers of a soil profile,
or the components of `wind_speed`. A ready mapping may also apply one of `FUNCTIONS` to a list.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, lru_cache, reduce
from itertools import pairwise

import numpy as np
import polars as pl

from ....warehouse.errors import InputError
from ....warehouse.project.datasets import Series
from ....warehouse.time_series import ROW_TYPES, as_delivered
from ....warehouse.variables import LAYERS, VARIABLES
from ..layers import layer_weights
from ..units import convert
from .functions import FUNCTIONS

Formulas = Mapping[str, Sequence[str]]
"""For each variable, its formulas in order of preference."""
PROFILES = ("soil_moisture", "soil_temperature")

_LAYER_IN_NAME = re.compile(r"(\d+)[_-](\d+)cm")
_ECMWF_LAYER = re.compile(r"(?:swvl|stl)([1-4])")
_ECMWF_EDGES_CM = (0, 7, 28, 100, 289)
_NEAR_M = 0.05
"""A top layer that ends this near to a target's depth stands for it, if the layers give nothing better."""
_DEEPEST_TEMPERATURE_M = 1.0


class Terms(list[tuple[int, str]]):
    """Each term's sign and name."""

    starts: tuple[int, ...] = (0,)
    """Where each item of the formula's list begins."""
    function: str | None = None

    def respelled(self, names: Sequence[str]) -> "Terms":
        terms = copy(self)
        terms[:] = [(sign, name) for (sign, _), name in zip(self, names, strict=True)]
        return terms

    @property
    def items(self) -> list[list[tuple[int, str]]]:
        return [self[start:stop] for start, stop in pairwise((*self.starts, len(self)))]


@dataclass(frozen=True)
class Column:
    """One variable at the stations."""

    name: str
    unit: str
    values: np.ndarray
    """By level, time and station."""
    ends: np.ndarray
    """Of each interval, in seconds since 1970."""
    intervals: np.ndarray
    layers: np.ndarray | None = None
    """Each level's top and bottom in metres; the two are equal for a probe."""
    flags: pl.Series | None = None
    """By time and station, flattened."""
    note: str | None = None
    records: np.ndarray | None = None
    """Which of the records that were read these are, unless they are all."""

    def during(self, is_kept: np.ndarray) -> "Column":
        if is_kept.all():
            return self
        return replace(
            self,
            values=self.values[:, is_kept],
            ends=self.ends[is_kept],
            intervals=self.intervals[is_kept],
            flags=None if self.flags is None else self.flags.filter(is_kept.repeat(self.values.shape[-1])),
            records=np.flatnonzero(is_kept) if self.records is None else self.records[is_kept],
        )

    def at(self, stations: np.ndarray) -> "Column":
        """Only the stations with these numbers."""
        rows = np.arange(len(self.ends))[:, None] * self.values.shape[-1] + stations
        flags = None if self.flags is None else self.flags.gather(rows.ravel())
        return replace(self, values=self.values[..., stations], flags=flags)


Item = list[tuple[int, Column]]
"""Signed columns that are added up."""


@cache
def terms_of(formula: str) -> Terms:
    call = re.fullmatch(r"(\w+)\((.*)\)", formula)
    function = call[1] if call and call[1] in FUNCTIONS else None
    pieces = re.split(r" ([-+]) | ?(,) ?", " ".join((call[2] if call and function else formula).split()))
    signs = ["+", *pieces[1::3]]
    terms = Terms(
        (-1 if (sign == "-") != name.startswith("-") else 1, name.removeprefix("-").strip())
        for sign, name in zip(signs, pieces[::3], strict=True)
    )
    terms.starts = (0, *(number for number, sign in enumerate(signs) if sign is None))
    terms.function = function
    return terms


def choose(formulas: Formulas, spelled: Callable[[str], str | None], keys: Series) -> dict[str, Terms]:
    """Each wanted variable's first formula whose names are all there, as `spelled` spells them."""
    wanted = set(keys.variables or VARIABLES)
    if wanted & set(LAYERS):
        wanted.add("soil_moisture")
    chosen = {}
    for variable, options in formulas.items():
        for formula in options if variable in wanted else ():
            names = [found for _, name in terms_of(formula) if (found := spelled(name))]
            if len(names) == len(terms_of(formula)):
                chosen[variable] = terms_of(formula).respelled(names)
                break
    if all(target in chosen or target not in wanted for target in LAYERS) and wanted & set(LAYERS):
        chosen.pop("soil_moisture", None)
    return chosen


def layer_in_name(name: str) -> np.ndarray | None:
    if numbered := _ECMWF_LAYER.fullmatch(name.lower()):
        return np.array([_ECMWF_EDGES_CM[int(numbered[1]) - 1 :][:2]]) / 100
    match = _LAYER_IN_NAME.search(name)
    return np.array([[int(match[1]), int(match[2])]]) / 100 if match else None


def evaluate(plan: Mapping[str, Terms], columns: Mapping[str, Column], keys: Series) -> list[Column]:
    """Columns named and converted as the registry asks. Only probes keep their levels."""
    if causes := lacking_keys(plan, columns, keys):
        raise InputError("; ".join(causes))
    results = []
    for variable, terms in plan.items():
        parts = _aligned(variable, [columns[name] for _, name in terms])
        first, named = parts[0], {part.name: part for part in parts}
        flags = [part.flags for part in parts if part.flags is not None]
        result = replace(first, name=variable, flags=reduce(pl.Series.fill_null, flags) if flags else None)
        items = [[(sign, named[name]) for sign, name in item] for item in terms.items]
        if variable == "soil_moisture":
            wanted = {variable, *(keys.variables or LAYERS)} - (plan.keys() - {variable})
            results += [column for column in _soil_moisture(result, items, keys) if column.name in wanted]
            continue
        if variable == "soil_temperature" and all(part.layers is not None for part in parts):
            values, layers = _profile(variable, items, keys, np.concatenate([i[0][1].layers for i in items]))
            is_kept = (layers[:, 0] < _DEEPEST_TEMPERATURE_M) | (layers[:, 0] == layers[:, 1])
            is_kept |= not is_kept.any()
            results.append(replace(result, values=values[is_kept], layers=layers[is_kept]))
            continue
        if len(first.values) > 1:
            hint = "name it as `soil_moisture`" if variable in LAYERS else "give `layer_bottoms_cm`"
            raise InputError(f"{first.name} has {len(first.values)} levels; {hint}")
        if VARIABLES[variable].is_sum and not first.intervals.all():
            raise InputError(f"{first.name} is an amount, but its times are instants; set `stamp` and `step`")
        if terms.function:
            kinds, function = FUNCTIONS[terms.function]
            given = (_converted(part, kind, keys) for part, kind in zip(parts, kinds, strict=True))
            with np.errstate(all="ignore"):
                results.append(replace(result, values=function(*given), layers=None))
            continue
        thickness = LAYERS.get(variable)
        if thickness and first.layers is not None and len(parts) == 1 and (own := np.ptp(first.layers)):
            result = replace(
                result, note=_stands_for(first.layers, variable) if abs(own - thickness) > 1e-4 else None
            )
            thickness = own
        sums = [_sum(item, variable, keys, thickness) for item in items]
        is_vector = variable == "wind_speed" and len(sums) == 2
        results.append(replace(result, values=reduce(np.hypot if is_vector else np.add, sums), layers=None))
    return results


def _aligned(variable: str, parts: list[Column]) -> list[Column]:
    if any(not np.array_equal(part.ends, parts[0].ends) for part in parts[1:]):
        raise InputError(f"the parts of {variable} ({', '.join(p.name for p in parts)}) differ in time")
    return parts


def _stands_for(layers: np.ndarray, target: str) -> str:
    top, bottom = layers[0] * 100
    return f"the layer from {top:g} to {bottom:g} cm stands for {target}"


def lacking_keys(plan: Mapping[str, Terms], columns: Mapping[str, Column], keys: Series) -> list[str]:
    """The depths and units that neither the file nor its section gives."""
    causes = []
    for variable, terms in plan.items():
        parts = [columns[name] for _, name in terms]
        if variable == "soil_moisture" and not keys.layer_bottoms_cm and any(p.layers is None for p in parts):
            causes.append(
                f"the depths of {parts[0].name} are not in the file. Give each layer's lower edge, as in "
                "layer_bottoms_cm = [10, 40, 100, 200]"
            )
        if bare := [part.name for part in parts if not keys.units.get(variable, part.unit)]:
            causes.append(f'{bare[0]} has no unit. Give it, as in units = {{ {variable} = "..." }}')
    return causes


def _converted(column: Column, variable: str, keys: Series, thickness_m: object = None) -> np.ndarray:
    unit = keys.units.get(variable, column.unit)
    seconds = column.intervals[:, None] if column.intervals.all() else None
    return convert(column.values, unit, variable, interval_seconds=seconds, thickness_m=thickness_m)


def _sum(item: Item, variable: str, keys: Series, thickness_m: object = None) -> np.ndarray:
    if len({part.values.shape for _, part in item}) > 1:
        raise InputError(f"{' and '.join(part.name for _, part in item)} differ in their number of layers")
    return reduce(np.add, (sign * _converted(part, variable, keys, thickness_m) for sign, part in item))


def _profile(
    variable: str, items: list[Item], keys: Series, layers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The levels of a formula's items, one below the other, and their tops and bottoms."""
    counts = [len(item[0][1].values) for item in items]
    if len(layers) != sum(counts):
        raise InputError(
            f"{items[0][0][1].name} has {sum(counts)} layers, but {len(layers)} depths are given"
        )
    thickness = np.split((layers[:, 1] - layers[:, 0])[:, None, None], np.cumsum(counts)[:-1])
    sums = (
        _sum(item, variable, keys, its if its.all() else None)
        for item, its in zip(items, thickness, strict=True)
    )
    return np.concatenate(list(sums)), layers


def stacked(bottoms_m: Sequence[float] | np.ndarray) -> np.ndarray:
    """The tops and bottoms of layers that follow one another from the surface down."""
    return np.array([(0, *bottoms_m[:-1]), bottoms_m]).T.round(6)


def _soil_moisture(result: Column, items: list[Item], keys: Series) -> list[Column]:
    """The means from the surface down that a model's layers give, or else each probe's own values."""
    own = [item[0][1].layers for item in items]
    is_whole_profile = (
        len(own) == 1 and own[0] is not None and len(own[0]) == len(keys.layer_bottoms_cm or ())
    )
    if keys.layer_bottoms_cm and not (is_whole_profile and len(result.values) > 1):
        layers = stacked(np.array(keys.layer_bottoms_cm) / 100)
    else:
        layers = np.concatenate([each for each in own if each is not None])
    values, layers = _profile("soil_moisture", items, keys, layers)
    if (layers[:, 0] == layers[:, 1]).all():
        return [replace(result, values=values, layers=layers)]
    means = []
    for target, depth in LAYERS.items():
        used = _tiling(layers, depth)
        tops, bottoms = layers[used].T
        if used and (weights := layer_weights(tops, bottoms, depth)) is not None:
            mean = np.tensordot(weights, values[used], 1)
            means.append(replace(result, name=target, values=mean[None], layers=None))
        elif len(top := np.flatnonzero((layers[:, 0] == 0) & (abs(layers[:, 1] - depth) <= _NEAR_M + 1e-6))):
            note = _stands_for(layers[top], target)
            means.append(replace(result, name=target, values=values[top[:1]], layers=None, note=note))
    if not means:
        spans = ", ".join(f"{top:g} to {bottom:g}" for top, bottom in layers * 100)
        name = items[0][0][1].name
        raise InputError(f"the layers of {name} ({spans} cm) give neither 0 to 10 nor 0 to 100 cm")
    return means


def _tiling(layers: np.ndarray, depth: float) -> list[int]:
    """Of layers that may overlap: the one that is the target, else the thinnest ones from the top down."""
    if len(exact := np.flatnonzero(np.abs(layers - [0, depth]).max(axis=1) < 1e-4)):
        return [exact[0]]
    used, reached = [], 0.0
    while reached < depth - 1e-4:
        below = np.flatnonzero((np.abs(layers[:, 0] - reached) < 1e-4) & (layers[:, 1] > reached + 1e-4))
        if not len(below):
            return []
        used.append(below[layers[below, 1].argmin()])
        reached = layers[used[-1], 1]
    # A layer that lies mostly deeper says little about the target.
    return used if reached <= depth * (3 if len(used) > 1 else 1.5) + 1e-4 else []


def as_rows(columns: Sequence[Column], sites: Sequence[str], offsets: np.ndarray | int = 0) -> pl.DataFrame:
    """The series of a `Delivery`. `offsets` are the seconds by which each station's clock is ahead of UTC."""
    levels = [(column, level) for column in columns for level in range(len(column.values))]
    depths = [None if c.layers is None else round(float(c.layers[level].mean()), 4) for c, level in levels]
    series = tuple((c.name, depth, len(c.ends)) for (c, _), depth in zip(levels, depths, strict=True))
    seconds = np.concatenate([c.ends for c, _ in levels])[:, None] - np.broadcast_to(offsets, len(sites))
    # Granules are small and alike, so building their labels anew would cost more than all the rest.
    rows = dict((_recent_labels if seconds.size < 100_000 else _labels)(tuple(sites), series))
    rows["time"] = pl.Series("time", seconds.ravel() * 1_000_000).cast(ROW_TYPES["time"])
    intervals = np.concatenate([c.intervals for c, _ in levels]).astype(np.int32)
    rows["interval_seconds"] = pl.Series("interval_seconds", intervals.repeat(len(sites)))
    rows["value"] = pl.Series("value", np.concatenate([c.values[level].ravel() for c, level in levels]))
    if any(column.flags is not None for column in columns):
        flags = (rows["flag"][: c.values[0].size] if c.flags is None else c.flags for c, _ in levels)
        rows["flag"] = pl.concat(each.cast(pl.Categorical).alias("flag") for each in flags)
    return pl.DataFrame(list(rows.values()))


def _labels(
    sites: tuple[str, ...], series: tuple[tuple[str, float | None, int], ...]
) -> dict[str, pl.Series]:
    """The columns that say whose value a row is. `series` are variables, depths and numbers of times."""
    variables, depths, lengths = zip(*series, strict=True)
    sensors = [None if depth is None else f"{depth * 100:g}cm" for depth in depths]
    which = np.arange(len(series), dtype=np.uint32).repeat(np.multiply(lengths, len(sites)))
    each = as_delivered(pl.DataFrame({"variable": variables, "sensor": sensors, "depth_m": depths}))[which]
    station = np.tile(np.arange(len(sites), dtype=np.uint32), sum(lengths))
    return each.to_dict() | {"site": pl.Series("site", sites, pl.Categorical).gather(station)}


_recent_labels = lru_cache(maxsize=4)(_labels)


def flags_where(is_flagged: np.ndarray, flag: str | pl.Series) -> pl.Series:
    """A `Column`'s flags."""
    return pl.select(pl.when(pl.Series(is_flagged.ravel())).then(pl.lit(flag))).to_series()


def provider_flags(codes: np.ndarray) -> pl.Series:
    """Flags from quality codes of which 0 passes."""
    whole = np.nan_to_num(codes).astype(np.int64).ravel()
    return flags_where(whole != 0, "provider: " + pl.Series(whole).cast(pl.String))
