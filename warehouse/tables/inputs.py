"""What ingest stores."""

from ..schema import DATASET, RUN_ID, SITE, Column, Table, View

VARIABLE = Column("variable", "text", "Name in the variable registry")

SITES = Table(
    "sites",
    "A station",
    (
        SITE,
        Column("name", "text", "Name of the station"),
        Column("latitude", "double", "Degrees north"),
        Column("longitude", "double", "Degrees east, from −180 to 180"),
        Column("elevation_m", "double", "Height above sea level"),
        Column("utc_offset_hours", "double", "Local standard time minus UTC"),
        Column("land_cover", "text", "Land-cover class"),
        Column("canopy_height_m", "double", "Height of the canopy"),
        Column("measurement_height_m", "double", "Height of the wind and temperature sensors"),
        Column("leaf_area_index", "double", "Leaf area per ground area"),
        Column("attributes", "text", "JSON: any further columns of the sites table"),
    ),
)

PARAMETERS = Table(
    "parameters",
    "A parameter's value at a site",
    (
        DATASET,
        SITE,
        Column("parameter", "text", "Column name; `name_01` to `name_12` form a monthly climatology"),
        Column("value", "double", "Its value"),
    ),
)

SERIES = Table(
    "series",
    "A stored value, at its own step",
    (
        DATASET,
        SITE,
        VARIABLE,
        Column("sensor", "text", "The instrument; null for the site's one value, which is what gets paired"),
        Column("depth_m", "double", "Depth of the sensor below the surface"),
        Column("time", "timestamptz", "End of the interval"),
        Column("interval_seconds", "integer", "Length of the interval; 0 for an instant"),
        Column("value", "double", "In the registry's unit"),
        Column("flag", "text", "Null when the value is usable, else the reason"),
    ),
    partition_by=("dataset", "variable"),
)

_FIRST = Column("first", "timestamptz", "Earliest time")
_LAST = Column("last", "timestamptz", "Latest time")

CHANGES = Table(
    "changes",
    "What a run did to the series of a dataset, site and variable",
    (
        RUN_ID,
        DATASET,
        SITE,
        VARIABLE,
        _FIRST,
        _LAST,
        Column("n_added", "bigint", "New values between `first` and `last`"),
        Column("n_revised", "bigint", "Values there that were changed, reflagged or withdrawn"),
    ),
)

COVERAGE = View(
    "coverage",
    "A dataset, site and variable",
    (
        DATASET,
        SITE,
        VARIABLE,
        _FIRST,
        _LAST,
        Column("n", "bigint", "Stored values"),
        Column("n_flagged", "bigint", "Those with a flag"),
    ),
    """select dataset, site, variable, min(time) as first, max(time) as last, count(*) as n,
    count(flag) as n_flagged from series group by all""",
)
