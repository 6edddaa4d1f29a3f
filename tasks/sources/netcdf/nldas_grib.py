"""NLDAS-2 in GRIB 1 and 2. ecCodes has no names for its local table, so fields are matched by number."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np

from ....warehouse.errors import InputError
from ..base import Context, File
from .basins import Spread
from .formulas import Column, Terms, choose, layer_in_name
from .nldas_names import CELL_DEGREES, FIELDS, HOUR, formulas_for, speller
from .places import Places, Stations
from .series import for_role
from .time import Times

try:
    import eccodes
except (ImportError, RuntimeError):
    # Not an InputError: the files are sound, and must be tried again once it is installed.
    raise OSError("reading GRIB needs ecCodes: pip install 'landaudit[grib]'") from None

# GRIB 1's parameter, or GRIB 2's discipline, category and number.
_NUMBERS: dict[str, tuple[Any, ...]] = {
    "TMP": (11, (0, 0, 0)),
    "SPFH": (51, (0, 1, 0)),
    "PRES": (1, (0, 3, 0)),
    "UGRD": (33, (0, 2, 2)),
    "VGRD": (34, (0, 2, 3)),
    "DSWRF": (204, (0, 4, 7), (0, 4, 192)),
    "DLWRF": (205, (0, 5, 3), (0, 5, 192)),
    "APCP": (61, (0, 1, 8)),
    "PEVAP": (228, (0, 1, 199)),
    "ARAIN": (162,),
    "ASNOW": (161,),
    "EVP": (57, (0, 1, 6)),
    "LHTFL": (121, (0, 0, 10)),
    "SHTFL": (122, (0, 0, 11)),
    "AVSFT": (148,),
    "SOILM": (86, (2, 0, 3)),
}
_NAMES = {number: name for name, numbers in _NUMBERS.items() for number in numbers}
_MISSING = 9.999e20
_MOST_CELLS = 100_000_000

Fields = dict[str, tuple[Times, Callable[[np.ndarray, np.ndarray], Column]]]
"""By name: a field's times, and its column once the ends and lengths of its intervals are known."""


def read_fields(file: File, context: Context) -> tuple[dict[str, Terms], Places, Fields]:
    """Only the wanted fields are decoded, one at a time."""
    messages: dict[str, dict[int, memoryview]] = defaultdict(dict)
    grids = set()
    for message in _messages(file.read()):
        with _opened(message) as handle:
            if name := _name(handle, file.name):
                messages[name][_valid_time(handle)] = message
                grids.add(_grid(handle))
    formulas = for_role(formulas_for(file.name, messages), context)
    plan = choose(formulas, speller(messages), context.keys)
    if not plan:
        raise InputError(f"it has no complete variable that [{context.role}] takes from NLDAS")
    if len(grids) > 1:
        raise InputError("its fields lie on different grids")
    places, points = _locate(grids.pop(), context)
    fields: Fields = {}
    for name in {name for terms in plan.values() for _, name in terms}:
        stamps = sorted(messages[name])
        values = np.array([[_values(messages[name][stamp], points) for stamp in stamps]])
        unit = FIELDS.get(name, FIELDS["SOILM"])[1]
        fields[name] = (
            Times(np.array(stamps)),
            partial(Column, name, unit, values, layers=layer_in_name(name)),
        )
    return plan, places, fields


def _messages(content: bytes) -> Iterator[memoryview]:
    start = content.find(b"GRIB")
    while start >= 0:
        is_first_edition = content[start + 7 : start + 8] == b"\1"
        size = content[start + 4 : start + 7] if is_first_edition else content[start + 8 : start + 16]
        end = start + int.from_bytes(size)
        if end < start + 16 or content[end - 4 : end] != b"7777":
            raise InputError("the GRIB file is damaged or cut short; fetch it again")
        yield memoryview(content)[start:end]
        start = content.find(b"GRIB", end)


@contextmanager
def _opened(message: memoryview) -> Iterator[int]:
    try:
        handle = eccodes.codes_new_from_message(bytes(message))
        try:
            yield handle
        finally:
            eccodes.codes_release(handle)
    except (eccodes.CodesInternalError, ValueError) as error:
        raise InputError(f"a GRIB field cannot be decoded ({error})") from None


def _name(handle: int, file_name: str) -> str | None:
    get = partial(eccodes.codes_get_long, handle)
    if get("edition") == 1:
        name, level = _NAMES.get(get("indicatorOfParameter")), get("indicatorOfTypeOfLevel")
        is_aloft, is_soil = level == 105, level == 112
    else:
        name = _NAMES.get((get("discipline"), get("parameterCategory"), get("parameterNumber")))
        level = get("typeOfFirstFixedSurface")
        is_aloft, is_soil = level == 103, level == 106
    if name != "SOILM":
        return name if (is_aloft if name in ("TMP", "SPFH", "UGRD", "VGRD") else level == 1) else None
    if not is_soil:
        # VIC numbers its layers, and the first is 10 cm thick. SAC's numbered stores are not layers.
        return "SoilM_layer1" if "vic" in file_name.lower() and get("level") == 1 else None
    if get("edition") == 1:
        return f"SoilM_{get('topLevel')}_{get('bottomLevel')}cm"
    top, bottom = (
        round(100 * get(f"scaledValueOf{edge}FixedSurface") * 0.1 ** get(f"scaleFactorOf{edge}FixedSurface"))
        for edge in ("First", "Second")
    )
    return f"SoilM_{top}_{bottom}cm"


def _valid_time(handle: int) -> int:
    get = partial(eccodes.codes_get_long, handle)
    # NCEP's range 7, a mean up to P2 hours after the reference time, is unknown to ecCodes.
    is_range_7 = get("edition") == 1 and get("timeRangeIndicator") == 7
    day, time = (
        (get("dataDate"), get("dataTime")) if is_range_7 else (get("validityDate"), get("validityTime"))
    )
    moment = datetime.strptime(f"{day:08}{time:04}", "%Y%m%d%H%M").replace(tzinfo=UTC)
    return int(moment.timestamp()) + (get("P2") * HOUR if is_range_7 else 0)


def _grid(handle: int) -> tuple[int, int, float, float, int]:
    """Rows, columns, the first cell's centre, and whether the rows go north (1) or south (-1)."""
    get = partial(eccodes.codes_get, handle)
    is_nldas = get("gridType") == "regular_ll" and get("iDirectionIncrementInDegrees") == CELL_DEGREES
    if (
        not is_nldas
        or get("iScansNegatively")
        or get("jPointsAreConsecutive")
        or get("numberOfPoints") > _MOST_CELLS
    ):
        raise InputError("it is not on NLDAS-2's grid of 0.125 degrees")
    north, east = (
        round(get(f"{axis}OfFirstGridPointInDegrees") * 16) / 16 for axis in ("latitude", "longitude")
    )
    return get("Nj"), get("Ni"), north, east, 1 if get("jScansPositively") else -1


def _locate(grid: tuple[int, int, float, float, int], context: Context) -> tuple[Places, np.ndarray]:
    rows, columns, north, east, direction = grid
    latitudes = north + direction * CELL_DEGREES * np.arange(rows)
    longitudes = east + CELL_DEGREES * np.arange(columns)
    places = Stations.of(context).on_axes(("row", latitudes), ("column", longitudes), CELL_DEGREES)
    cells = Spread.of(places.sites, places.cells, places.basins).cells if places.basins else places.cells
    return places, cells["row"] * columns + cells["column"]


def _values(message: memoryview, points: np.ndarray) -> np.ndarray:
    with _opened(message) as handle:
        eccodes.codes_set(handle, "missingValue", _MISSING)
        values = eccodes.codes_get_values(handle)[points]
    return np.where((values > 1e19) | (values == -9999), np.nan, values)
