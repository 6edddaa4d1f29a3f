"""Read sites from GeoJSON. A polygon makes a site a basin."""

import json
from collections.abc import Mapping
from typing import Any

import polars as pl

from ...warehouse.errors import InputError, listed
from ...warehouse.project.datasets import Sites
from ...warehouse.tables.inputs import SITES
from .files import File

PATTERNS = ("*.geojson", "*.json")

_IDENTIFIERS = ("site", "site_id", "station", "gauge_id", "gage_id", "identifier", "id", "name")
_DETAIL = 1e-3  # of a basin's width; finer bends change no mean, and would fill the table of sites


def read_outlines(file: File, keys: Sites) -> pl.DataFrame:
    """Rows of `sites`. A place or an area that the properties do not give is left to `measured`."""
    try:
        content = json.loads(file.read())
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON ({str(error)[:100]})") from None
    is_feature = isinstance(content, dict) and content.get("type") == "Feature"
    features = [content] if is_feature else content.get("features") if isinstance(content, dict) else None
    if not isinstance(features, list) or not features or not all(isinstance(its, dict) for its in features):
        raise InputError("it is not a GeoJSON FeatureCollection with at least one feature")
    rows = [_site(feature, keys, number) for number, feature in enumerate(features, 1)]
    return pl.DataFrame(rows, schema=SITES.conform().schema)


def measured(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row of `sites` with its outline's middle and area, where it has none of its own."""
    if not row["outline"]:
        return dict(row)
    import pyproj
    import shapely

    outline, attributes = shapely.from_wkt(row["outline"]), json.loads(row["attributes"] or "{}")
    if attributes.get("area_km2") is None:
        square_metres = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(shapely.orient_polygons(outline))[
            0
        ]
        attributes["area_km2"] = float(f"{square_metres / 1e6:.6g}")
    middle = outline.centroid if outline.contains(outline.centroid) else outline.representative_point()
    is_placed = None not in (row["latitude"], row["longitude"])
    place = {} if is_placed else {"latitude": round(middle.y, 5), "longitude": round(middle.x, 5)}
    return {**row, **place, "attributes": json.dumps(attributes, ensure_ascii=False)}


def _site(feature: Mapping[str, Any], keys: Sites, number: int) -> dict[str, Any]:
    given = feature.get("properties")
    ours = {theirs.lower(): name for name, theirs in keys.columns.items()}
    items = given.items() if isinstance(given, dict) else ()
    properties = {
        ours.get(key.lower(), key.lower()): value for key, value in items if value not in (None, "")
    }
    names = {**properties, "id": properties.get("id", feature.get("id"))}
    if not (key := next((key for key in _IDENTIFIERS if names.get(key) is not None), None)):
        raise InputError(
            f"feature {number} has no property `site`, only {listed(list(properties)) or 'none'}. "
            'Name the one that identifies it, as in columns = { site = "GAGE_ID" }'
        )
    row: dict[str, Any] = {"site": str(names[key]).strip()}
    properties.pop("site", None)
    try:
        for column in SITES.columns:
            if column.name in properties and column.name not in ("attributes", "outline"):
                row[column.name] = (float if column.type == "double" else str)(properties.pop(column.name))
        if "area_km2" in properties:
            properties["area_km2"] = float(properties["area_km2"])
    except (TypeError, ValueError) as error:
        raise InputError(f"site {row['site'][:60]!r} has a property that must be a number: {error}") from None
    attributes = json.dumps(properties, ensure_ascii=False) if properties else None
    return _geometry(feature.get("geometry"), row["site"][:60]) | row | {"attributes": attributes}


def _geometry(described: Any, site: str) -> dict[str, Any]:
    import shapely

    try:
        shape = shapely.force_2d(shapely.from_geojson(json.dumps(described)))
    except shapely.errors.ShapelyError as error:
        raise InputError(f"site {site!r} has no valid geometry ({str(error)[:100]})") from None
    if shape.is_empty or shape.geom_type not in ("Point", "Polygon", "MultiPolygon"):
        raise InputError(f"site {site!r} must be a Point or a Polygon, but is {shape.wkt[:30]}")
    west, south, east, north = shape.bounds
    if not (-180 <= west <= east <= 360 and -90 <= south <= north <= 90):
        raise InputError(
            f"site {site!r} has coordinates that are not longitude and latitude, in that order. Save the "
            "file in WGS 84 (EPSG:4326)"
        )
    if shape.geom_type == "Point":
        return {"latitude": shape.y, "longitude": shape.x}
    if any(part.bounds[2] - part.bounds[0] > 180 for part in shapely.get_parts(shape)):
        raise InputError(f"site {site!r} spans over 180° of longitude. Split it at the 180th meridian")
    # Outlines that were traced from a raster often touch themselves.
    shape = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    if not shape.area:
        raise InputError(f"the outline of site {site!r} encloses no area")
    return {"outline": shapely.to_wkt(shape.simplify(_DETAIL * shape.area**0.5), rounding_precision=6)}
