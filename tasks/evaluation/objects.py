"""Bring xarray, pandas and Polars objects into the registry's units, and onto one step."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...analysis.wording import count
from ...warehouse.errors import InputError
from ...warehouse.pairing import DAY
from ...warehouse.project.benchmark import MONTH
from ...warehouse.variables import VARIABLES
from ..sources.clock import usual_interval
from ..sources.units import convert
from .arrays import ONE_STATION, UNNAMED, Array, Piece, arrays_of, places_of
from .matching import Block, Dataset, Matched, match, shared_targets, standing_in

OBSERVED = "The observations"


def match_objects(
    observed: Any,
    versions: Mapping[str, Any],
    wanted: list[str],
    units: str | Mapping[str, str] | None,
    step: str | None,
    stamp: str,
) -> Matched:
    notes: list[str] = []
    arrays = {}
    for name, data in {OBSERVED: observed, **versions}.items():
        with _blaming(name):
            arrays[name] = arrays_of(data, wanted)
    for name in versions:
        renamed = standing_in(arrays[OBSERVED], name, arrays[name], notes)
        arrays[name] = {renamed.get(variable, variable): its for variable, its in arrays[name].items()}
    _name_alike(arrays, wanted)
    targets = shared_targets(
        list(arrays[OBSERVED]), {name: list(arrays[name]) for name in versions}, wanted, notes
    )
    datasets = {name: Dataset(name, {}) for name in arrays}
    for target in targets:
        unit = units.get(target) if isinstance(units, Mapping) else units
        held = {name: its[target] for name, its in arrays.items() if target in its}
        if target not in VARIABLES and len(stated := {its.unit for its in held.values()} - {None}) > 1:
            raise InputError(
                f"{target} is in {' and '.join(sorted(map(str, stated)))}. "
                "To have it converted, say what it is in `variable`."
            )
        for name, array in held.items():
            with _blaming(name):
                blocks = [
                    _block(piece, target, array.unit or unit, stamp)
                    for piece in array.pieces()
                    if len(piece[1])
                ]
                _add_possible(datasets[name], target, blocks, notes)
        _name_one_station([datasets[name].variables[target] for name in held])
    truth = datasets.pop(OBSERVED)
    matched = match(truth, list(datasets.values()), step, places_of(observed), notes)
    if matched.step_seconds == MONTH and stamp == "start":
        notes.append(
            'A monthly time on the 1st is taken to begin its month. If it ends one, pass stamp="end".'
        )
    return matched


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}.") from None


def _name_alike(arrays: dict[str, dict[str, Array]], wanted: list[str]) -> None:
    """An object with one variable whose name says nothing, such as "obs", is taken to hold the target."""
    known = list({name for its in arrays.values() for name in its if name in VARIABLES})
    are_single = all(len(its) == 1 for its in arrays.values())
    if len(meant := wanted or known or [next(iter(arrays[OBSERVED]), UNNAMED)] * are_single) == 1:
        for name, its in arrays.items():
            if len(its) == 1 and next(iter(its)) not in VARIABLES:
                arrays[name] = dict(zip(meant, its.values(), strict=True))


def _name_one_station(datasets: list[list[Block]]) -> None:
    """A single series that names no station is of the one that the others name."""
    names = {site for blocks in datasets for block in blocks for site in block.sites[:2]} - {ONE_STATION}
    for blocks in datasets if len(names) == 1 else ():
        blocks[0] = (
            blocks[0]._replace(sites=list(names)) if len(blocks) == len(blocks[0].sites) == 1 else blocks[0]
        )


def _block(piece: Piece, target: str, unit: str | None, stamp: str) -> Block:
    sites, times, values = piece
    if len(set(sites)) < len(sites):
        raise InputError("two of its stations have the same name")
    if (gaps := np.diff(times)).min(initial=1) < 0:
        order = np.argsort(times)
        times, values, gaps = times[order], values[:, order], np.diff(times[order])
    if (least := gaps.min(initial=2**62)) == 0:
        raise InputError(
            f"it has the time {np.datetime64(int(times[gaps.argmin()]), 's')} twice at {sites[0]}"
        )
    interval: Any
    if len(gaps) > 2 and 28 * DAY <= least <= np.median(gaps) <= 31 * DAY:
        months = (times - (stamp == "end")).astype("datetime64[s]").astype("datetime64[M]")
        if (np.diff(months).astype(int) == 0).any():
            raise InputError(f"{target} has about a value a month, but two in one calendar month")
        starts, ends = ((months + ahead).astype("datetime64[s]").astype(np.int64) for ahead in (0, 1))
        interval = ends - starts
    elif least >= DAY:  # a date, at whatever hour it is stamped
        interval, ends = DAY, (times // DAY + 1) * DAY
    else:
        interval = int(least) if least == gaps.max() else min(usual_interval(times) or int(least), DAY)
        ends = times + interval * (stamp == "start")
    if unit and target in VARIABLES:
        values = convert(values, unit, target, interval_seconds=interval)
    return Block(sites, ends, np.full(len(ends), interval), values)


def _add_possible(dataset: Dataset, target: str, blocks: list[Block], notes: list[str]) -> None:
    """Add a variable to the dataset, with its impossible values set apart as ingest does."""
    known, is_observed = VARIABLES.get(target), dataset.name == OBSERVED
    low, high = known.limits(is_simulated=not is_observed) if known else (-1e30, 1e30)
    impossible, example = dict[str, np.ndarray](), None
    for number, block in enumerate(blocks):
        if np.fmin.reduce(block.values, axis=None) < low or np.fmax.reduce(block.values, axis=None) > high:
            is_outside = (block.values < low) | (block.values > high)
            middles, example = block.ends - block.intervals // 2, block.values[is_outside][0]
            impossible |= {site: middles[its] for site, its in zip(block.sites, is_outside, strict=True)}
            blocks[number] = block._replace(values=np.where(is_outside, np.nan, block.values))
    if not blocks:
        raise InputError("it has no rows")
    if n_outside := sum(map(len, impossible.values())):
        limits = f"{known.lowest:g} to {known.highest:g} {known.unit}" if known else "any range"
        if n_outside > sum(np.isfinite(block.values).sum() for block in blocks):
            raise InputError(
                f"most of {target} lies outside {limits}, such as {example:g}. Give its unit in `units`"
            )
        if is_observed:
            notes.append(f"Left out: {count(n_outside, 'observation')} of {target} outside {limits}.")
    dataset.variables[target], dataset.impossible[target] = blocks, impossible
