"""One variable at one cell, as Giovanni and the retired data-rods service reply."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from ....warehouse.errors import InputError
from ....warehouse.project.datasets import Series
from ..base import Context, Delivery, File
from ..files import decode
from ..tables.cells import has_decimal_comma, numbers
from ..tables.tabular import read_cells
from ..tables.text_blocks import whole_text
from ..tables.times import read_times
from .formulas import Column, Terms, choose, evaluate, flags_where, layer_in_name, terms_of
from .nldas_names import CELL_DEGREES, FIELDS, HOUR, current_name, formulas_for, speller, stamp_of
from .places import Places, Stations
from .series import deliver
from .time import MONTH, Times

_HEADING = re.compile(
    r"""^[ \t"']*(timestamp \(utc\)|date&time|time(?=["' ]*[,;\t|])).*$""", re.IGNORECASE | re.MULTILINE
)
_ENTRY = re.compile(
    r"""^[ \t"']*([a-z_][\w ()]*?):?["']?[ ]*[=,;\t|][ \t]*(.*)$""", re.IGNORECASE | re.MULTILINE
)
_WEB_COLUMN = re.compile(r"(NLDAS_[A-Z]+0125_[HM])_(?:2_0|002)_(\w+)", re.IGNORECASE)
_HEAD_CHARACTERS = 20_000
_NEVER_ZERO = re.compile(r"SoilM_.*|Tair|PSurf|Qair|LWdown|AvgSurfT")


@dataclass(frozen=True)
class Header:
    product: str
    name: str
    """As version 2.0 spells it."""
    cell: tuple[float, float] | None
    entries: Mapping[str, str]


@dataclass(frozen=True)
class Reply:
    header: Header
    stamps: np.ndarray
    values: np.ndarray
    ends_with_newline: bool

    @property
    def promised_end(self) -> int | None:
        """The last time that the header announces."""
        text = self.header.entries.get("end_time")
        return int(_seconds(pl.Series("end_time", [text]))[0]) if text else None


def read_saved_reply(file: File, context: Context) -> Delivery:
    """A variable that is made of several, such as wind speed, takes the others from replies in its folder."""
    reply = parse_reply(file, context.keys)
    _require_whole(reply)
    header = reply.header
    formulas = {
        variable: [formula for formula in options if header.name in (name for _, name in terms_of(formula))]
        for variable, options in formulas_for(header.product, [header.name]).items()
    }
    needed = {name for options in formulas.values() for formula in options for _, name in terms_of(formula)}
    if not needed:
        raise InputError(f"it holds {header.name}, which landaudit does not use")
    beside = _replies_beside(file.path, header, needed) if file.path and len(needed) > 1 else {}
    plan = choose(formulas, speller([header.name, *beside]), context.keys)
    if not plan:
        lacking = ", ".join(sorted(needed - {header.name, *beside}))
        if not lacking:
            raise InputError(f"it holds {header.name}, which `variables` leaves out")
        # Not an InputError: the fault lies outside this file, so the next run must try it again.
        raise FileNotFoundError(
            f"it holds {header.name}, which needs replies for {lacking} in the same folder"
        )
    replies = {header.name: [reply]}
    for name in {name for terms in plan.values() for _, name in terms} - {header.name}:
        replies[name] = [parse_reply(File.at(path), context.keys) for path in beside[name]]
        for other in replies[name]:
            _require_whole(other)
    return from_replies(plan, replies, _sites_of(header, context), context)


def from_replies(
    plan: Mapping[str, Terms], replies: Mapping[str, Sequence[Reply]], sites: list[str], context: Context
) -> Delivery:
    """The series of the stations that share a cell, at the times of the first of `replies`."""
    first = next(iter(replies.values()))[0]
    times, is_monthly = Times(first.stamps), "0125_M" in first.header.product.upper()
    columns = {}
    for variable, terms in plan.items():
        intervals = (
            times.intervals("start", MONTH) if is_monthly else times.intervals(stamp_of(variable), HOUR)
        )
        for _, name in terms:
            values = np.full(len(first.stamps), np.nan)
            for reply in replies[name]:
                _, here, there = np.intersect1d(first.stamps, reply.stamps, return_indices=True)
                values[here] = reply.values[there]
            values = np.broadcast_to(values[None, :, None], (1, len(values), len(sites)))
            # Giovanni once filled stretches with zeros.
            flags = flags_where(values == 0, "provider: false zero") if _NEVER_ZERO.fullmatch(name) else None
            unit = replies[name][0].header.entries.get("unit") or _usual_unit(name)
            columns[name] = Column(name, unit, values, *intervals, layer_in_name(name), flags)
    return deliver([(sites, evaluate(plan, columns, context.keys))], Places(sites, is_grid=True), context)


def parse_reply(file: File, keys: Series) -> Reply:
    text = whole_text(file)
    header, heading = _header(text)
    if heading[1].lower() == "date&time":
        rows = re.sub(r"(?m)^[ \t]*MEAN\b.*$", "", text[heading.end() :])
        table = "time,data\n" + re.sub(r"(?m)(?<=\S)[ \t]+(\S+)[ \t]*$", r",\1", rows)
    else:
        table = text[heading.start() :]
    cells = read_cells(File.of("reply.csv", table.encode()), ["timestamp (utc)", "time", "data"])
    names = [name for name in cells.columns if name == "data" or _WEB_COLUMN.search(name)]
    if len(names) != 1:
        raise InputError(f"it has {len(names)} columns of data, where a reply has one, named 'Data'")
    stamps, values = cells[:, 0], cells[names[0]]
    is_whole_line = text.rstrip(" \t").endswith("\n") or "MEAN" in text[-40:]
    if cells.is_empty():
        return Reply(header, np.empty(0, np.int64), np.empty(0), is_whole_line)
    if not is_whole_line and not values[-1]:
        raise InputError("it stops in the middle of a line; fetch it again")
    fill = next((v for k, v in header.entries.items() if k.startswith(("undef", "fill value"))), "-9999")
    comma = has_decimal_comma(values.to_frame())
    read = numbers(values, [fill.replace(",", "."), *keys.missing], decimal_comma=comma).to_numpy()
    seconds = _seconds(stamps, keys.time_format)
    if len(np.unique(seconds)) < pl.DataFrame({"time": seconds, "value": read}).n_unique():
        raise InputError("conflicting duplicates: it has two values for one time")
    return Reply(header, seconds, np.where(np.abs(read) > 1e19, np.nan, read), is_whole_line)


def _header(text: str) -> tuple[Header, re.Match[str]]:
    heading = _HEADING.search(text, 0, _HEAD_CHARACTERS)
    if heading is None:
        raise InputError(
            "it is not NetCDF, GRIB or a Giovanni reply: no line begins with 'Timestamp (UTC)' or 'Date&Time'"
        )
    # A data-rods reply describes the whole record first and the request second, so later entries win.
    entries = {
        key.lower(): value.strip(" \t\"',;|") for key, value in _ENTRY.findall(text, 0, heading.start())
    }
    if web := _WEB_COLUMN.search(heading[0]):
        return Header(web[1], current_name(web[2]), None, entries), heading
    if not entries.get("param_short_name"):
        raise InputError("its header has no `param_short_name`, so its variable is unknown")
    try:
        north, east = (float(entries[key].replace(",", ".").replace("−", "-")) for key in ("lat", "lon"))
    except (KeyError, ValueError):
        north = east = np.nan
    if not np.isfinite([north, east]).all():
        raise InputError("its header gives no `lat` and `lon`")
    product = entries.get("prod_name", "NLDAS")
    if "NLDAS" not in product.upper():
        raise InputError(f"it is from {product[:40]}, not NLDAS-2")
    return Header(product, current_name(entries["param_short_name"]), (north, east), entries), heading


def _seconds(stamps: pl.Series, time_format: str | None = None) -> np.ndarray:
    """GRIB-era replies write an hour as `2019-05-28 03Z` or `2019/05/28/03`."""
    hourly = stamps.str.replace(r"^\s*(\d{4}[-/]\d\d[-/]\d\d)[ /T]+(\d\d)Z?\s*$", "$1 $2:00")
    clock, hours = read_times(hourly, time_format)
    return (clock.dt.epoch("s") - hours.fill_null(0) * 3600).cast(pl.Int64).to_numpy()


def _require_whole(reply: Reply) -> None:
    if not len(reply.stamps):
        raise InputError("it has a header but no rows")
    promised, last = reply.promised_end, reply.stamps.max()
    slack = 31 * 24 * HOUR if "0125_M" in reply.header.product.upper() else HOUR
    if promised is not None and last + slack <= promised:
        reached, wanted = (np.datetime64(int(seconds), "s") for seconds in (last, promised))
        raise InputError(f"it stops at {reached}, though its header promises {wanted}; fetch it again")
    if promised is None and not reply.ends_with_newline:
        raise InputError("its last line has no line end, so it may be cut short; fetch it again")


def _usual_unit(name: str) -> str:
    """The CSV files of Giovanni's web page give none."""
    return "kg/m2" if name.startswith("SoilM_") else dict(FIELDS.values()).get(name, "")


def _sites_of(header: Header, context: Context) -> list[str]:
    if context.keys.site and (header.cell is None or not context.details):
        return [context.keys.site]
    if header.cell is None:
        raise InputError("it is an average over an area. If it stands for one station, name that in `site`")
    north, east = (np.array([degrees]) for degrees in header.cell)
    stations = Stations.of(context)
    try:
        return stations.on_axes(("row", north), ("column", east), CELL_DEGREES).sites
    except InputError:
        raise InputError(
            f"no station of the project lies in its cell, at {north[0]:g}, {east[0]:g}"
        ) from None


def _replies_beside(path: Path, header: Header, names: set[str]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for other in sorted(path.parent.iterdir()):
        its = (
            _header_at(other, other.stat().st_mtime_ns)
            if other.suffix == path.suffix and other.is_file()
            else None
        )
        if (
            its
            and (its.product, its.cell) == (header.product, header.cell)
            and its.name in names - {header.name}
        ):
            found.setdefault(its.name, []).append(other)
    return found


@lru_cache(maxsize=20_000)
def _header_at(path: Path, _modified: int) -> Header | None:
    with path.open("rb") as stream:
        head = stream.read(_HEAD_CHARACTERS)
    try:
        return replace(_header(re.sub(r"\r\n?", "\n", decode(head)))[0], entries={})
    except InputError:
        return None
