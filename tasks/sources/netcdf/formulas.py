"""Turn a provider's variables at the stations into the registry's, by formulas such as `Rainf + Snowf`.

A formula is a name, a signed sum (`-Qle`, `SWnet + LWnet`), or a list: the layers of `soil_moisture`, or the
components of `wind_speed`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, reduce

import numpy as np
import polars as pl

from ....warehouse.errors import InputError
from ....warehouse.project.datasets import Series
from ....warehouse.time_series import ROW_TYPES, as_delivered
from ....warehouse.variables import LAYERS, VARIABLES
from ..layers import layer_weights
from ..units import convert

Formulas = Mapping[str, Sequence[str]]
"""For each variable, its formulas in order of preference."""
Terms = list[tuple[int, str]]
"""Each term's sign and name."""

_LAYER_IN_NAME = re.compile(r"(\d+)[_-](\d+)cm")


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


@cache
def terms_of(formula: str) -> Terms:
    pieces = re.split(r" ([-+]) | ?(,) ?", " ".join(formula.split()))
    signs = ["+", *pieces[1::3]]
    return [
        (-1 if (sign == "-") != name.startswith("-") else 1, name.removeprefix("-").strip())
        for sign, name in zip(signs, pieces[::3], strict=True)
    ]


def choose(formulas: Formulas, spelled: Callable[[str], str | None], keys: Series) -> dict[str, Terms]:
    """Each wanted variable's first formula whose names are all there, as `spelled` spells them."""
    wanted = set(keys.variables or VARIABLES)
    if wanted & set(LAYERS):
        wanted.add("soil_moisture")
    chosen = {}
    for variable, options in formulas.items():
        for formula in options if variable in wanted else ():
            terms = [(sign, found) for sign, name in terms_of(formula) if (found := spelled(name))]
            if len(terms) == len(terms_of(formula)):
                chosen[variable] = terms
                break
    if all(target in chosen or target not in wanted for target in LAYERS) and wanted & set(LAYERS):
        chosen.pop("soil_moisture", None)
    return chosen


def layer_in_name(name: str) -> np.ndarray | None:
    match = _LAYER_IN_NAME.search(name)
    return np.array([[int(match[1]), int(match[2])]]) / 100 if match else None


def evaluate(plan: Mapping[str, Terms], columns: Mapping[str, Column], keys: Series) -> list[Column]:
    """Columns named and converted as the registry asks. Only probes keep their levels."""
    if causes := lacking_keys(plan, columns, keys):
        raise InputError("; ".join(causes))
    results = []
    for variable, terms in plan.items():
        parts = [columns[name] for _, name in terms]
        first = parts[0]
        if any(not np.array_equal(part.ends, first.ends) for part in parts[1:]):
            raise InputError(f"the parts of {variable} ({', '.join(p.name for p in parts)}) differ in time")
        flags = [part.flags for part in parts if part.flags is not None]
        result = replace(first, name=variable, flags=reduce(pl.Series.fill_null, flags) if flags else None)
        if variable == "soil_moisture":
            wanted = {variable, *(keys.variables or LAYERS)} - (plan.keys() - {variable})
            results += [column for column in _soil_moisture(result, parts, keys) if column.name in wanted]
            continue
        if len(first.values) > 1 and (variable != "soil_temperature" or first.layers is None):
            hint = "name it as `soil_moisture`" if variable in LAYERS else "save the one that is wanted"
            raise InputError(f"{first.name} has {len(first.values)} levels or members; {hint}")
        if VARIABLES[variable].is_sum and not first.intervals.all():
            raise InputError(f"{first.name} is an amount, but its times are instants; set `stamp` and `step`")
        signed = [
            sign * _converted(part, variable, keys, LAYERS.get(variable))
            for (sign, _), part in zip(terms, parts, strict=True)
        ]
        is_vector = variable == "wind_speed" and len(signed) == 2
        layers = first.layers if variable == "soil_temperature" else None
        results.append(
            replace(result, values=reduce(np.hypot if is_vector else np.add, signed), layers=layers)
        )
    return results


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


def _soil_moisture(result: Column, parts: list[Column], keys: Series) -> list[Column]:
    """The means from the surface down that a model's layers give, or else each probe's own values."""
    counts = [len(part.values) for part in parts]
    if bottoms := keys.layer_bottoms_cm:
        layers = np.array([(0, *bottoms[:-1]), bottoms]).T / 100
    else:
        layers = np.concatenate([part.layers for part in parts if part.layers is not None])
    if len(layers) != sum(counts):
        raise InputError(f"{parts[0].name} has {sum(counts)} layers, but {len(layers)} depths are given")
    thickness = np.split((layers[:, 1] - layers[:, 0])[:, None, None], np.cumsum(counts)[:-1])
    values = np.concatenate(
        [
            _converted(part, "soil_moisture", keys, its if its.all() else None)
            for part, its in zip(parts, thickness, strict=True)
        ]
    )
    if (layers[:, 0] == layers[:, 1]).all():
        return [replace(result, values=values, layers=layers)]
    means = []
    for target, depth in LAYERS.items():
        used = _tiling(layers, depth)
        tops, bottoms = layers[used].T
        if used and (weights := layer_weights(tops, bottoms, depth)) is not None:
            mean = np.tensordot(weights, values[used], 1)
            means.append(replace(result, name=target, values=mean[None], layers=None))
    if not means:
        spans = ", ".join(f"{top:g} to {bottom:g}" for top, bottom in layers * 100)
        raise InputError(f"the layers of {parts[0].name} ({spans} cm) give neither 0 to 10 nor 0 to 100 cm")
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
