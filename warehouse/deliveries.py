"""The deliveries of a dataset, and which of them wins where several state the same series and time."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
import polars as pl

from .time_series import (
    COMPUTED,
    DERIVED,
    EMPTY,
    SeriesByKey,
    SeriesKey,
    TimeSeries,
    concatenate,
    flag_code,
    in_order,
)

IN_FORCE, REPLACED, FORGOTTEN = "in force", "replaced", "forgotten"
OTHER_KEYS = "other keys"
"""The flag of a value that was read with keys that have changed since, and that cannot follow them."""

_ROUNDING = 1e-4  # a model's output that was saved again with fewer digits is the same output


@dataclass
class StoredDelivery:
    """A row of `data_deliveries`, with `first` and `last` in microseconds."""

    dataset: str
    path: str
    run_id: int
    arrived: datetime
    delivery: int = 0
    checksum: str | None = None
    status: str = IN_FORCE
    replaced_in: int | None = None
    sites: list[str] | None = None
    variables: list[str] | None = None
    first: int | None = None
    last: int | None = None
    n_stated: int = 0
    distances_km: list[float] | None = None
    utc_offsets: list[float] | None = None
    has_own_offsets: bool = False
    keys: str | None = None
    fingerprint: str | None = None
    forgotten: str | None = None
    copy_bytes: int = 0
    awaits_earlier: bool = False
    is_migrated: bool = False


@dataclass
class Overlap:
    """How arriving values compare with those that they come after."""

    n_shared: int = 0
    """Stored values that were stated again."""
    n_compared: int = 0
    """Those of them that are of the same place, and were read with the same keys."""
    n_different: int = 0
    different_times: np.ndarray = field(default_factory=lambda: EMPTY.time)
    """In order, and each once."""
    n_spared: int = 0
    """Values that were not stored, since the same file had stated them before."""
    clashes: Counter[tuple[int, int]] = field(default_factory=Counter)
    """By loser and winner, the values on which deliveries that arrive together differ."""


class Precedence:
    """The nearer point wins, and then the later delivery. What loses is hidden, and can come back."""

    def __init__(
        self,
        deliveries: Sequence[StoredDelivery] = (),
        doubtful: Mapping[int, Collection[str]] | None = None,
        stale: Collection[int] = (),
        computed_by: str = "",
    ) -> None:
        """`doubtful` are the variables that cannot follow new keys; `stale` deliveries have yet to."""
        self.paths = {DERIVED: "derived", COMPUTED: computed_by} | {d.delivery: d.path for d in deliveries}
        self.migrated = {d.path: d.delivery for d in reversed(deliveries) if d.is_migrated}
        """By path, the delivery of the values that warehouse format 1 stored without a number."""
        self._doubtful: dict[str, list[int]] = {}
        for number, variables in (doubtful or {}).items():
            for variable in variables:
                self._doubtful.setdefault(variable, []).append(number)
        self._unsure = [*stale, *(doubtful or ())]
        self._replaced = [d.delivery for d in deliveries if d.status != IN_FORCE]
        firsts = {d.path: d.delivery for d in reversed(deliveries)}
        self._file = np.zeros(max(self.paths) + 2, np.int32)
        self._file[[d.delivery for d in deliveries]] = [firsts[d.path] for d in deliveries]
        self._distances = _distances(deliveries) if any(d.distances_km for d in deliveries) else []

    def is_of_file(self, sources: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Which of the deliveries `sources` came under the same name as `others`."""
        return self._file[sources] == self._file[others]

    def resolve(
        self, stored: SeriesByKey, arriving: SeriesByKey, overlap: Overlap, first_new: int
    ) -> tuple[SeriesByKey, SeriesByKey]:
        """What shows and what is hidden. Deliveries from `first_new` on are counted in `overlap`."""
        shown: SeriesByKey = {}
        contested: dict[SeriesKey, tuple[TimeSeries, TimeSeries]] = {}
        for key in {**stored, **arriving}:
            old, new = stored.get(key, EMPTY), arriving.get(key, EMPTY)
            shown[key], old, new = self._uncontested(old, new, overlap, first_new)
            if old.size or new.size:
                contested[key] = old, new
        hidden: SeriesByKey = {}
        if contested:
            parts = [side for sides in contested.values() for side in sides]
            part = np.repeat(np.arange(len(parts), dtype=np.uint32), [each.size for each in parts])
            rows = pl.DataFrame(concatenate(parts)._asdict() | {"series": part // 2, "is_new": part % 2 == 1})
            rows = self._ranked(rows, [key.site for key in contested], overlap, first_new)
            for side, chosen in ((shown, rows.filter("shows")), (hidden, rows.filter(~pl.col("shows")))):
                whole = TimeSeries(*(chosen[name].to_numpy() for name in TimeSeries._fields))
                bounds = np.searchsorted(chosen["series"].to_numpy(), np.arange(len(contested) + 1))
                for number, key in enumerate(contested):
                    side[key] = in_order(
                        [side.get(key, EMPTY), whole.take(slice(*bounds[number : number + 2]))]
                    )
        for key in [key for key in shown if key.variable in self._doubtful]:
            is_doubtful = np.isin(shown[key].source, self._doubtful[key.variable]) & (shown[key].flag == 0)
            flags = np.where(is_doubtful, flag_code(OTHER_KEYS), shown[key].flag)
            shown[key] = shown[key]._replace(flag=flags)
        return {k: s for k, s in shown.items() if s.size}, {k: s for k, s in hidden.items() if s.size}

    def _uncontested(
        self, old: TimeSeries, new: TimeSeries, overlap: Overlap, first_new: int
    ) -> tuple[TimeSeries, TimeSeries, TimeSeries]:
        """The values that show without any ranking, and what is left of `old` and `new`.

        Ranking every row would make a large file that is issued again almost three times as slow to take in.
        """
        if (
            self._distances
            or (self._replaced and np.isin(new.source, self._replaced).any())
            or not _is_once(new).all()
        ):
            return EMPTY, old, new
        if not old.size:
            return new.take(~np.isnan(new.value)), EMPTY, EMPTY
        is_alone = _is_once(old) & ~np.isnan(old.value) & ~np.isin(old.source, self._replaced)
        is_shared, index = old.find(new.time)
        if is_shared.any():
            met = old.take(index)
            is_repeat = is_shared & is_alone[index] & (met.source < new.source) & (met.value == new.value)
            is_repeat &= (met.interval == new.interval) & (met.flag == new.flag)
            is_repeat &= self.is_of_file(met.source, new.source) & ~np.isin(met.source, self._unsure)
            overlap.n_spared += int(is_repeat.sum())
            n_repeated = int((is_repeat & (met.source < first_new) & (new.source >= first_new)).sum())
            overlap.n_shared += n_repeated
            overlap.n_compared += n_repeated
            is_alone[index[is_shared & ~is_repeat]] = False
            contested = new.take(is_shared & ~is_repeat)
        else:
            contested = EMPTY
        added = new.take(~is_shared & ~np.isnan(new.value))
        return in_order([old.take(is_alone), added]), old.take(~is_alone), contested

    def _ranked(self, rows: pl.DataFrame, sites: list[str], overlap: Overlap, first_new: int) -> pl.DataFrame:
        """The statements worth keeping, by series and time, and whether each `shows`."""
        source, value, is_new = pl.col("source"), pl.col("value"), pl.col("is_new")
        rows = rows.with_columns(
            in_force=~source.is_in(self._replaced), file=self._file[rows["source"].to_numpy()], km=0.0
        )
        order = ["series", "time", *["in_force"] * bool(self._replaced), "source"]
        if self._distances:
            known = pl.DataFrame(
                self._distances, {"site": str, "source": pl.Int32, "km": float}, orient="row"
            )
            known = known.join(pl.DataFrame({"site": sites}).with_row_index("series"), "site")
            rows = rows.drop("km").join(known, ["series", "source"], "left")
            rows = rows.with_columns(pl.col("km").fill_null(0))
            order.insert(-1, "km")
        rows = rows.sort(order, descending=[name == "km" for name in order])

        def as_before(*names: str) -> pl.Expr:
            return pl.all_horizontal(pl.col(name) == pl.col(name).shift() for name in names).fill_null(False)

        follows, before = as_before("series", "time", "in_force"), value.shift()
        is_comparable = follows & as_before("km") & ~source.shift().is_in(self._unsure)
        rows = rows.with_columns(
            is_repeat=is_new & is_comparable & as_before("file", "value", "interval", "flag"),
            # A nearer point's gap must also hide a farther point that has yet to come.
            is_idle=is_new & value.is_nan() & ~follows & (not self._distances),
            earlier=pl.when(is_new & follows & (source >= first_new) & before.is_not_nan()).then(
                source.shift()
            ),
            is_comparable=is_comparable,
            differs=is_comparable
            & value.is_not_nan()
            & ~value.is_close(before, rel_tol=_ROUNDING, abs_tol=1e-9),
        )
        _count(rows, overlap, first_new)
        rows = rows.filter(~pl.col("is_repeat") & ~pl.col("is_idle"))
        is_last = ~as_before("series", "time").shift(-1, fill_value=False)
        return rows.select("series", *TimeSeries._fields, shows=is_last & value.is_not_nan() & "in_force")


def _distances(deliveries: Sequence[StoredDelivery]) -> list[tuple[str, int, float]]:
    """Site, delivery and km. A file's later content never counts as farther, so it hides the earlier."""
    nearest: dict[tuple[str, str], float] = {}
    rows = []
    for each in deliveries:
        sites = each.sites or []
        for site, km in zip(sites, each.distances_km or [0.0] * len(sites), strict=True):
            nearest[each.path, site] = min(km, nearest.get((each.path, site), km))
            rows.append((site, each.delivery, nearest[each.path, site]))
    return rows


def _is_once(series: TimeSeries) -> np.ndarray:
    """Whether each row is the only one of its time."""
    is_once, is_step = np.ones(series.size, bool), series.time[1:] != series.time[:-1]
    is_once[1:] &= is_step
    is_once[:-1] &= is_step
    return is_once


def _count(rows: pl.DataFrame, overlap: Overlap, first_new: int) -> None:
    overlap.n_spared += int(rows["is_repeat"].sum())
    shared = rows.select("time", "is_comparable", "differs").filter(rows["earlier"] < first_new)
    times = shared.filter("differs")["time"]
    overlap.n_shared += len(shared)
    overlap.n_different += len(times)
    overlap.n_compared += int(shared["is_comparable"].sum())
    overlap.different_times = np.union1d(overlap.different_times, times.unique().to_numpy())
    together = rows.filter("differs", pl.col("earlier") >= first_new, pl.col("earlier") != pl.col("source"))
    overlap.clashes.update({(a, b): n for a, b, n in together.group_by("earlier", "source").len().rows()})
