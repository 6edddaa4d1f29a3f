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
        Column("outline", "text", "For a basin: its polygon in longitude and latitude, as well-known text"),
    ),
)

SITE_DETAILS = Table(
    "site_details",
    "What the project's own table, or a provider's files, say of a station",
    (*SITES.columns, Column("is_listed", "boolean", "Whether this is from `[sites]`, which wins")),
)

PARAMETERS = Table(
    "parameters",
    "A parameter's value at a site",
    (
        DATASET,
        SITE,
        Column("parameter", "text", "Column name; `name_01` to `name_12` form a monthly climatology"),
        Column("value", "double", "Its value"),
        Column("source", "text", "The file or service that gave it"),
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
        Column("source", "text", "The file or service that delivered it, or `derived`"),
        Column(
            "delivery", "integer", "As in `data_deliveries`; 0 if derived, −1 if computed, null up to 0.3.0"
        ),
    ),
    partition_by=("dataset", "variable"),
)

HIDDEN_VALUES = Table(
    "hidden_values",
    "What a delivery stated and `series` does not show: a value that another one hides, or an empty cell",
    SERIES.columns,
    partition_by=SERIES.partition_by,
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
        Column("n_revised", "bigint", "Values there that were changed or flagged anew"),
        Column("n_withdrawn", "bigint", "Values taken out. Null up to 0.3.0, which counted them as revised"),
    ),
)

SENSORS = Table(
    "sensors",
    "A stored series: a sensor's own, or with no `sensor` the site's one value",
    (
        DATASET,
        SITE,
        VARIABLE,
        Column("sensor", "text", "The instrument; null for the series that gets paired"),
        Column("depth_m", "double", "Depth of the sensor below the surface"),
        Column("is_derived", "boolean", "Whether it was worked out from the site's sensors"),
        Column("flag", "text", "Each flag has its own row; null for the usable values"),
        _FIRST,
        _LAST,
        Column("n", "bigint", "Stored values"),
        Column("seconds", "bigint", "Sum of their intervals"),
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
        Column("flags", "text", "How many have each flag"),
        Column(
            "gap_fraction", "double", "Share of its record in which a series has no value; null for instants"
        ),
    ),
    """with by_flag as (
        select dataset, site, variable, flag, min(first) as first, max(last) as last, sum(n) as n
        from sensors group by all),
    by_series as (
        select dataset, site, variable, sensor, sum(seconds) as covered,
            epoch(max(last)) - epoch(min(first)) + sum(seconds) / sum(n) as span
        from sensors group by all having covered > 0),
    gaps as (
        select dataset, site, variable, greatest(0, 1 - sum(covered) / sum(span)) as gap_fraction
        from by_series group by all)
    select dataset, site, variable, min(first) as first, max(last) as last, sum(n)::bigint as n,
        coalesce(sum(n) filter (flag is not null), 0)::bigint as n_flagged,
        string_agg(n || ' ' || flag, ', ' order by n desc, flag) as flags,
        any_value(gap_fraction) as gap_fraction
    from by_flag left join gaps using (dataset, site, variable) group by dataset, site, variable""",
)

FILES = Table(
    "files",
    "A file or service of the project, and what came of its latest reading",
    (
        Column(
            "section", "text", "`sites`, `observations`, `forcing`, `parameters`, `models` or `satellite`"
        ),
        DATASET,
        Column("path", "text", "Relative to the project's folder; for a service, its name"),
        Column(
            "status", "text", "`ingested`, `refused`, `skipped`, `forgotten`, or `archived` if it has gone"
        ),
        Column("cause", "text", "Why it was refused"),
        Column("notes", "text", "What else its reader had to say"),
        Column("n_values", "bigint", "Values that it held"),
        Column("sites", "text[]", "Stations that it covers; null for a grid"),
        Column("spans", "double[]", "Up to 0.3.0: its first time at each site, then its last, in µs"),
        Column("bytes", "bigint", "Its size"),
        Column("modified_ns", "bigint", "When it was last touched, in nanoseconds since 1970"),
        Column("checksum", "text", "Hash of its content"),
        Column("settings", "text", "Hash of its section's keys"),
        Column("fingerprint", "text", "Hash of the settings and site details that it was refused with"),
        Column("delivery", "bigint", "Its content's number in `data_deliveries`"),
        RUN_ID,
        Column("read_at", "timestamptz", "When it was read"),
    ),
)

DATA_DELIVERIES = Table(
    "data_deliveries",
    "One content of a file, or what a service gave in one go",
    (
        DATASET,
        Column("delivery", "integer", "Its place in the dataset's order; the later wins"),
        Column("path", "text", "The name under which it arrived"),
        Column("checksum", "text", "Hash of the content, by which it is known again"),
        Column("run_id", "bigint", "The run in which it arrived"),
        Column("arrived", "timestamptz", "When that was"),
        Column("status", "text", "`in force`, `replaced` by another run of a model, or `forgotten`"),
        Column("replaced_in", "bigint", "The run in which it was replaced"),
        Column("sites", "text[]", "Stations that it covers; null for a grid"),
        Column("variables", "text[]", "Variables that it states"),
        Column("first", "timestamptz", "Earliest time that it states, with or without a value"),
        Column("last", "timestamptz", "Latest such time"),
        Column("n_stated", "bigint", "Values and empty cells in it"),
        Column("distances_km", "double[]", "From each of `sites` to the file's point that stands for it"),
        Column("utc_offsets", "double[]", "The offset in hours that each of `sites` had for its values"),
        Column("has_own_offsets", "boolean", "Whether its times state their offsets from UTC themselves"),
        Column("keys", "text", "JSON: the section's keys that its stored values follow"),
        Column("fingerprint", "text", "Hash of all that its reading depended on"),
        Column("forgotten", "text", "JSON: the site, first day and last day of each part that was forgotten"),
        Column("copy_bytes", "bigint", "Size of its copy in `file_copies`; 0 if there is none"),
        Column("awaits_earlier", "boolean", "Whether its first record needs a file that has not come"),
        Column("is_migrated", "boolean", "Whether it arrived before warehouse format 2"),
    ),
)

FILE_COPIES = Table(
    "file_copies",
    "A small file as it arrived, so that it can be read again with other keys after it has gone",
    (DATASET, Column("checksum", "text", "As in `data_deliveries`"), Column("content", "blob", "Its bytes")),
)
