"""Let stored values follow keys that have changed, when their file cannot be read again."""

import json
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import polars as pl

from ...warehouse.deliveries import StoredDelivery
from ...warehouse.errors import InputError
from ...warehouse.project.datasets import Dataset, Series
from ...warehouse.results import fingerprint, to_json
from ...warehouse.variables import VARIABLES, own_variables
from ..sources.clock import DAY
from ..sources.units import convert
from .reading import wanted_variables

Keys = dict[str, Any]

NOT_ABOUT_READING = {
    *("path", "forcing", "parameters", "parameter_label", "structure", "assimilates", "on_overlap"),
    *("end", "retries"),
}
_LEAVE_VALUES_ALONE = {
    *("checks", "sensors", "depths", "gap_filled", "ignore", "exclude", "max_distance_km"),
    *("stations", "datastreams", "start", "revisit_days", "base_url", "login_url", "utc_offset_hours"),
}
_ON_LOCAL_TIME = ("scan", "ameriflux", "fluxnet", "alma")
_TO_END = {"start": 1, "middle": 0.5, "end": 0}
_FORMAT_1_READINGS = (2, 1)


def reading_keys(section: Dataset) -> Keys:
    """Only keys that are set count, so that a release which adds a key does not read everything again."""
    keys = section.model_dump(exclude_defaults=True, exclude=NOT_ABOUT_READING)
    declared = {its.name: [its.unit, its.is_sum, its.lowest, its.highest] for its in own_variables()}
    return json.loads(to_json(keys | ({"declared": declared} if declared else {})))


@dataclass
class KeyChange:
    """What it takes to bring one delivery's values from their keys to the section's."""

    keys: Keys | None
    """Those that the values follow afterwards."""
    doubtful: set[str] = field(default_factory=set)
    """The variables that cannot follow."""
    value: pl.Expr | None = None
    stamp_share: float = 0
    """By how much of its interval each time moves."""


def key_change(delivery: StoredDelivery, section: Series, role: str) -> KeyChange:
    new, everything = reading_keys(section), set(delivery.variables or ())
    old = json.loads(delivery.keys) if delivery.keys else None
    if isinstance(old, str):
        old = _keys_with_hash(old, new, role)
    if old is None:
        return KeyChange(None, everything)
    if any(old.get(name) != new.get(name) for name in ("format", "service")):
        return KeyChange(old)  # another reader's keys say nothing about it
    change, followed = KeyChange(None), dict(new)
    value, variable = pl.col("value"), pl.col("variable")
    for name in sorted({*old, *new} - _LEAVE_VALUES_ALONE, key=lambda name: name != "units"):
        was, now = old.get(name), new.get(name)
        if was == now:
            continue
        if name in ("units", "columns"):
            was, now = was or {}, dict(now or {})
            for key in [key for key in {*was, *now} if was.get(key) != now.get(key)]:
                if (
                    name == "units"
                    and (converted := _in_other_unit(key, was.get(key), now.get(key))) is not None
                ):
                    change.value = value = pl.when(variable == key).then(converted).otherwise(value)
                else:
                    change.doubtful |= _resting_on(key, everything)
                    now[key] = was.get(key)
            followed[name] = {key: text for key, text in now.items() if text is not None} or None
        elif name == "declared":
            # A variable of the project's own is stored in the unit that was declared for it.
            kept = {key: its for key, its in (was or {}).items() if key in everything}
            kept = {
                key: its for key, its in kept.items() if key not in VARIABLES or its[0] != VARIABLES[key].unit
            }
            change.doubtful |= kept.keys()
            followed[name] = ((now or {}) | kept) or None
        elif name == "variables":
            # A service can be asked again, but a file that has gone cannot, so its values are only flagged.
            if not section.service and (unwanted := everything - wanted_variables(section, everything)):
                change.doubtful |= unwanted
                followed[name] = was
        elif name == "missing":
            codes = [code for code in now or () if code not in (was or ()) and not isinstance(code, str)]
            for code, each in ((code, each) for code in codes for each in everything):
                is_code = pl.col("value").is_close(_stored_as(code, each, old.get("units", {}).get(each)))
                change.value = value = pl.when((variable == each) & is_code).then(None).otherwise(value)
        elif name == "stamp" and (share := _stamp_share(was, now, section)) is not None:
            change.stamp_share = share
        elif not (name == "clock" and section.format == "table"):
            change.doubtful, followed[name] = set(everything), was
    change.keys = {name: setting for name, setting in followed.items() if setting is not None}
    return change


def followed(
    rows: pl.DataFrame, delivery: StoredDelivery, change: KeyChange, offsets: dict[str, float]
) -> pl.DataFrame:
    """A delivery's stored statements under the new keys, and the sites' new `offsets` from UTC."""
    if change.keys is None:
        return rows
    old = json.loads(delivery.keys or "null")
    old = old if isinstance(old, dict) else change.keys
    interval = pl.col("interval_seconds")
    before = dict(zip(delivery.sites or (), delivery.utc_offsets or (), strict=False))
    hours = _taken_off(old, offsets | before) - _taken_off(change.keys, offsets)
    hours = pl.lit(0.0) if delivery.has_own_offsets else hours
    is_dated = (interval >= DAY) & (change.keys.get("format", "table") == "table")
    seconds = hours * 3600 + pl.when(is_dated).then(0).otherwise(interval * change.stamp_share)
    time = pl.col("time") + pl.duration(seconds=seconds.round().cast(pl.Int64))
    return rows.with_columns(time, value=pl.col("value") if change.value is None else change.value)


def _taken_off(keys: Keys, offsets: dict[str, float]) -> pl.Expr:
    """The hours that reading took off each of the file's times to reach UTC."""
    kind, clock = keys.get("format", "table"), keys.get("clock")
    if keys.get("service") or clock == "utc":
        return pl.lit(0.0)
    hours = pl.col("site").cast(pl.String).replace_strict(offsets, default=0, return_dtype=pl.Float64)
    is_dated = (pl.col("interval_seconds") >= DAY) & (kind == "table")
    return pl.when(is_dated | (clock == "local-standard" or kind in _ON_LOCAL_TIME)).then(hours).otherwise(0)


def _resting_on(key: str, variables: set[str]) -> set[str]:
    """The variables that the unit or column of `key` bears on."""
    if key not in VARIABLES:
        return variables
    is_humidity = key in ("relative_humidity", "vapour_pressure_deficit")
    return variables & {key, *["specific_humidity"] * is_humidity}


def _stamp_share(was: str | None, now: str | None, section: Series) -> float | None:
    default = "end" if section.format == "table" else ""
    before, after = _TO_END.get(was or default), _TO_END.get(now or default)
    return None if before is None or after is None else after - before


def _in_other_unit(variable: str, was: str | None, now: str | None) -> pl.Expr | None:
    """Where either unit is not in the keys, it was the file's own, which is not known any more."""
    if was is None or now is None:
        return None
    try:
        zero, one = (_stored_as(number, variable, was) for number in (0.0, 1.0))
        raw = (pl.col("value") - zero) / (one - zero)
        return convert(raw, now, variable, interval_seconds=pl.col("interval_seconds"))
    except InputError:
        return None


def _stored_as(number: float, variable: str, unit: str | None) -> pl.Expr:
    given = pl.lit(float(number))
    return convert(given, unit, variable, interval_seconds=pl.col("interval_seconds")) if unit else given


def _keys_with_hash(settings: str, keys: Keys, role: str) -> Keys | None:
    """Format 1 kept only a hash of the keys. They are found again if keys have only been added since."""
    subsets = (dict(items) for n in range(len(keys), -1, -1) for items in combinations(keys.items(), n))
    found = (its for its in subsets for n in _FORMAT_1_READINGS if fingerprint([n, role, its]) == settings)
    return next(found, None)
