"""An open file's planned variables at some of its cells, as the registry names and measures them."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ....warehouse.errors import InputError, listed
from ....warehouse.variables import LAYERS, WEATHER
from ..base import Context, File
from ..units import is_amount
from .convention import Convention, matching
from .depths import layers_of, vertical_dimension
from .file import Cells, Field, NetCDF
from .formulas import PROFILES, Column, Terms, choose, evaluate, lacking_keys
from .functions import FUNCTIONS
from .time import Times
from .timing import Timing
from .totals import (
    Earlier,
    Totals,
    counts_from,
    find_earlier,
    kind_of_total,
    refuse_unannounced_total,
    totals_of,
    with_buckets,
)
from .water import in_water

_EXTRAS = (
    *("soil_temperature", "runoff", "snow_water_equivalent", "snow_depth", "gpp", "nee"),
    *("relative_humidity", "vapour_pressure_deficit"),
)
"""Unless they are asked for by name, a fault in one of these is a note, and the rest of the file is read."""
_RUN_ATTRIBUTES = ("SIMULATION_START_DATE", "model_initialization_time", "START_DATE")


@dataclass
class Findings:
    """What reading a file has shown, shared by all its parts."""

    notes: dict[str, None] = dataclasses.field(default_factory=dict)
    awaits_earlier: bool = False
    timings: dict[tuple[str, str], Timing | Totals] = dataclasses.field(default_factory=dict)
    earlier: list[Earlier | None] = dataclasses.field(default_factory=list)


@dataclass(frozen=True)
class Reading:
    file: File
    nc: NetCDF
    context: Context
    times: Times
    plan: Mapping[str, Terms]
    timing: Callable[[Field, str], Timing]
    """Of a field, given the registry variable that it feeds."""
    convention: Convention | None = None
    """Given, running totals, land masks and placeholders are looked for too."""
    flags: Callable[["Reading", Column, str], pl.Series | None] | None = None
    keep_invalid: bool = False
    cells: Cells = dataclasses.field(default_factory=dict)
    records: slice = dataclasses.field(default_factory=lambda: slice(0, None))
    findings: Findings = dataclasses.field(default_factory=Findings)

    @property
    def fields(self) -> list[Field]:
        return [self.nc.field(name) for terms in self.plan.values() for _, name in terms]

    def results(self, only: str | None = None) -> list[Column]:
        """Of the whole plan, or of `only` one of its variables."""
        keys, plan = self.context.keys, {only: self.plan[only]} if only else self.plan
        named = (*keys.columns, *(keys.variables or ()))
        extras = [variable for variable in plan if variable in _EXTRAS and variable not in named]
        extras = extras if len(extras) < len(plan) else []
        results = self._evaluate({v: terms for v, terms in plan.items() if v not in extras})
        for variable in extras:
            try:
                results += self._evaluate({variable: self.plan[variable]})
            except InputError as error:
                self.findings.notes[f"{variable} is left out: {error}"] = None
        self.findings.notes.update(dict.fromkeys(column.note for column in results if column.note))
        if not (self.convention and self.cells) or all(column.name in WEATHER for column in results):
            return results
        if (is_water := in_water(self.nc, self.cells, self.times, self._soil_names(), keys)).any():
            results = [
                c if c.name in WEATHER else replace(c, values=np.where(is_water, np.nan, c.values))
                for c in results
            ]
        return results

    def values(self, name: str, vertical: str | None = None) -> np.ndarray:
        """By level, time and station. Without a `vertical` dimension there is one level."""
        field, time, convention = (
            self.nc.field(name),
            self.times.dimension or "",
            self.convention or Convention(),
        )
        others = [d for d in field.dimensions if d not in self.cells]
        if time not in others and len(self.times.stamps) > 1:
            raise InputError(f"{name} does not vary with time")
        if self.cells and len(others) != len(field.shape) - len(self.cells):
            raise InputError(
                f"{name} has the dimensions {field.dimensions}, but places lie along {tuple(self.cells)}"
            )
        stretches = {d: slice(count, None) for d, count in convention.snow_levels.items()}
        stretches |= {time: self.records} | {
            d: self._chosen(field, d) for d in others if d in self.context.keys.select
        }
        values = self.nc.at(name, self.cells, stretches, keep_invalid=self.keep_invalid)
        if codes := [code for code in self.context.keys.missing if not isinstance(code, str)]:
            values = np.where(np.isin(values.astype(np.float32), np.array(codes, np.float32)), np.nan, values)
        for axis, dimension in enumerate(others):
            if dimension not in (time, vertical) and values.shape[axis] > 1:
                values = self._merged(field, values, others, dimension)
        if time in others:
            values = np.moveaxis(values, others.index(time), -2)
        return values.reshape(-1, len(self.times.stamps[self.records]), values.shape[-1])

    def _soil_names(self) -> list[str]:
        """The file's soil moisture, whether or not it is taken."""
        formulas = {"soil_moisture": (self.convention or Convention()).formulas.get("soil_moisture", ())}
        everything = self.context.keys.model_copy(update={"variables": None})
        plans = (self.plan, choose(formulas, self.nc.first_of, everything))
        terms = next((plan[v] for plan in plans for v in ("soil_moisture", *LAYERS) if v in plan), Terms())
        return [name for _, name in terms]

    def _evaluate(self, plan: Mapping[str, Terms]) -> list[Column]:
        results, causes = [], dict[str, None]()
        for variable, terms in plan.items():
            kinds = FUNCTIONS[terms.function][0] if terms.function else [variable] * len(terms)
            columns = {}
            for (_, name), kind in zip(terms, kinds, strict=True):
                field = self.nc.field(name)
                try:
                    timing = self._timing(field, kind)
                except (
                    InputError
                ) as error:  # a refusal waits, so that it can name the other keys that are needed
                    causes[str(error)] = None
                    timing = Timing(*self.times.intervals("instant", None))
                columns[name] = self._column(field, kind, timing)
            causes.update(dict.fromkeys(lacking_keys({variable: terms}, columns, self.context.keys)))
            if not causes:
                found = evaluate({variable: terms}, _on_shared_times(columns), self.context.keys)
                results += [c for c in found if c.name == variable or c.name not in self.plan]
        if causes:
            raise InputError("; ".join(causes))
        return results

    def _unit(self, field: Field) -> str:
        return (self.convention and matching(self.convention.units, field.name)) or field.text("units")

    def _is_amount(self, field: Field, variable: str) -> bool:
        return is_amount(self.context.keys.units.get(variable, self._unit(field)), variable)

    def _timing(self, field: Field, variable: str) -> Timing | Totals:
        known, convention = self.findings.timings, self.convention
        if (key := (field.name, variable)) in known:
            return known[key]
        kind = None
        if convention and self._is_amount(field, variable):
            if convention.doubt:
                raise InputError(convention.doubt)
            kind = kind_of_total(field, self.times, convention, self.context)
        if convention and kind not in (None, "none"):
            known[key] = self._totals(field, kind or "", convention)
        else:
            known[key] = self.timing(field, variable)
        return known[key]

    def _totals(self, field: Field, kind: str, convention: Convention) -> Totals:
        first, earlier = self.times.stamps[0], None
        counted_for = first - counts_from(kind, self.times, convention)[0]
        if first != convention.run_start and counted_for > (self.times.step or 0):
            found = self.findings.earlier
            earlier = next((each for each in found if each and field.name in each.nc.names), None)
            if earlier is None:
                earlier = find_earlier(self.file, self.nc, self.times, field.name, self.context)
                found.append(earlier)
        is_other_run = earlier is not None and _run(earlier.nc) != _run(self.nc)
        if is_other_run and earlier and convention.starts_at_zero and earlier.stamp > first - counted_for:
            earlier = None  # two runs overlap, and their totals have nothing to do with each other
        totals = totals_of(kind, self.times, convention, earlier, is_other_run and earlier is not None)
        if totals.lacks_earlier:
            self.findings.awaits_earlier = True
            self.findings.notes[
                "its running totals give no amount for its first time, as no file holds the time before it"
            ] = None
        return totals

    def _column(self, field: Field, variable: str, when: Timing | Totals) -> Column:
        vertical = layers = None
        if variable in (*PROFILES, *LAYERS):
            taken = (*self.cells, self.times.dimension, *self.context.keys.select)
            vertical = vertical_dimension(self.nc, field, (d for d in field.dimensions if d not in taken))
            layers = layers_of(
                self.nc, field, vertical, variable, self.convention or Convention(), self.context
            )
            self._note_usual_layers(layers)
        if isinstance(when, Totals):
            timing, values = (
                when.timing,
                when.amounts(self._with_earlier(field, when), self.records, variable, field),
            )
        else:
            timing, values = when, self.values(field.name, vertical)
        ends, lengths = timing.ends[self.records], timing.lengths[self.records]
        if self.convention and not isinstance(when, Totals) and self._is_amount(field, variable):
            if timing.period:
                values = values * (lengths / timing.period)[:, None]
            elif not self.context.keys.totals and lengths.all():
                refuse_unannounced_total(field, values[0], ends)
        column = Column(field.name, self._unit(field), values, ends, lengths, layers)
        if self.flags:
            column = replace(column, flags=self.flags(self, column, variable))
        return column if timing.is_kept is None else column.during(timing.is_kept[self.records])

    def _note_usual_layers(self, layers: np.ndarray | None) -> None:
        convention = self.convention
        if (
            layers is None
            or not convention
            or convention.bottoms_m is not None
            or self.context.keys.layer_bottoms_cm
        ):
            return
        usual = convention.usual_bottoms_m
        if usual is not None and len(usual) == len(layers) and np.allclose(usual, layers[:, 1], atol=1e-5):
            self.findings.notes[
                "the file gives no soil depths, so the model's usual layers are taken, which end at "
                f"{', '.join(f'{100 * depth:.3g}' for depth in usual)} cm. `layer_bottoms_cm` sets others"
            ] = None

    def _with_earlier(self, field: Field, totals: Totals) -> np.ndarray:
        """The totals of these records, after that of the record before them."""
        start, earlier = self.records.start, totals.earlier
        if start:
            return replace(self, records=slice(start - 1, self.records.stop))._total(field.name)
        own = self._total(field.name)
        if earlier is None:
            return np.concatenate([np.full_like(own[:, :1], np.nan), own], axis=1)
        before = replace(
            self, nc=earlier.nc, times=earlier.times, records=slice(earlier.record, earlier.record + 1)
        )
        return np.concatenate([before._total(field.name), own], axis=1)

    def _total(self, name: str) -> np.ndarray:
        buckets = with_buckets(self.nc, name)
        return self.values(name) + (self.values(buckets[0]) * buckets[1] if buckets else 0)

    def _choices(self, field: Field, dimension: str) -> list[str]:
        if dimension in self.nc.names:
            return self.nc.labels(dimension)
        return [str(number + 1) for number in range(field.sizes[dimension])]

    def _chosen(self, field: Field, dimension: str) -> slice:
        wanted, choices = self.context.keys.select[dimension], self._choices(field, dimension)
        text = wanted if isinstance(wanted, str) else f"{wanted:.15g}"
        if text not in choices:
            raise InputError(f"`select` asks for {dimension} {text}, but the file has {listed(choices)}")
        return slice(choices.index(text), choices.index(text) + 1)

    def _merged(self, field: Field, values: np.ndarray, others: list[str], dimension: str) -> np.ndarray:
        """A further dimension as one: tiles by their shares, or slices of which only one has each value."""
        axis, shares = others.index(dimension), self.convention and self.convention.tile_shares
        if shares and dimension in (along := self.nc.field(shares).dimensions):
            weights = self.nc.at(shares, self.cells, {self.times.dimension or "": self.records})
            lacking = [number for number, d in enumerate(others) if d not in along]
            weights = np.nan_to_num(np.expand_dims(weights, lacking)).clip(0)
            total = np.where(weights > 0, values * weights, 0).sum(axis, keepdims=True)
            area = weights.sum(axis, keepdims=True)
            return total / np.where(area > 0, area, np.nan)
        highest = np.fmax.reduce(values, axis, keepdims=True)
        if (highest > np.fmin.reduce(values, axis, keepdims=True)).any():
            choices = self._choices(field, dimension)
            example = choices[0] if choices[0].isdecimal() else f'"{choices[0]}"'
            raise InputError(
                f"{field.name} has {len(choices)} levels or members along {dimension!r} ({listed(choices)}). "
                f"Choose one, as in select = {{ {dimension} = {example} }}"
            )
        return highest


def _run(nc: NetCDF) -> str:
    return next(filter(None, map(nc.text, _RUN_ATTRIBUTES)), "")


def _on_shared_times(columns: dict[str, Column]) -> dict[str, Column]:
    """A record that one part of a formula lacks is left out of all."""
    if len({len(column.ends) for column in columns.values()}) == 1:
        return columns
    shortest = min((column.ends for column in columns.values()), key=len)
    return {name: column.during(np.isin(column.ends, shortest)) for name, column in columns.items()}
