"""Drought at the stations, and the maps of where two gridded versions differ."""

from ..schema import DATASET, MODEL, SITE, TARGET, Column, Table, estimate

_BASELINE = Column("baseline", "text", "The version that `model` is compared with")
_SCORED = Column("model", "text", "Model version, or an observations dataset scored against the Monitor")
_REFERENCE = Column(
    "reference", "text", "`observed` for the observed percentiles, or `monitor` for `drought_category`"
)
_N = Column("n", "bigint", "Station-days on which every series that is compared has a category")
_N_SITES = Column("n_sites", "integer", "Stations")
_N_YEARS = Column("n_years", "integer", "Calendar years")
_NOTE = Column("note", "text", "Where the series were not ranked against `[drought] climatology`, and why")
_DETECTION = "Share of the reference's days in {} on which the version has that too"
_FALSE_ALARMS = "Share of the version's days in {} on which the reference does not have that"

DROUGHT = Table(
    "drought",
    "A day's percentile at a station. A day with too little to rank it against has no row",
    (
        DATASET,
        SITE,
        TARGET,
        Column("date", "date", "The station's local standard day"),
        Column("percentile", "real", "From 0 (driest) to 100, against the same time of year"),
        Column(
            "category", "integer", "0 to 4 for D0 to D4, −1 for no drought, null if the record is too short"
        ),
    ),
    partition_by=("dataset", "target"),
)

DROUGHT_RECORDS = Table(
    "drought_records",
    "A station's series, and how much of it could be ranked",
    (
        DATASET,
        SITE,
        TARGET,
        Column("n_days", "integer", "Days with a value"),
        Column("n_percentiles", "integer", "Those with a percentile"),
        Column("n_categories", "integer", "Those with a category"),
        Column("window_days", "integer", "Width of the window; null if no value lies in the climatology"),
    ),
    is_result=True,
)

DROUGHT_SKILL = Table(
    "drought_skill",
    "A version, target and reference",
    (
        _SCORED,
        TARGET,
        _REFERENCE,
        _N,
        _N_SITES,
        _N_YEARS,
        *estimate(
            "rank_correlation", "Spearman's, at the median station; positive if the two are dry together"
        ),
        *estimate("skill_score", "Heidke's score over all categories: 1 is perfect, and 0 is chance"),
        *estimate("detection", _DETECTION.format("D1 or worse")),
        *estimate("false_alarm_ratio", _FALSE_ALARMS.format("D1 or worse")),
        Column("n_spells", "integer", "The reference's spells of D1 or worse"),
        *estimate("spells_found", "Share of them that a spell of the version overlaps"),
        *estimate("onset_error_days", "Mean error in when those begin; positive if late"),
        *estimate("onset_absolute_error_days", "Mean size of that error"),
        *estimate("recovery_error_days", "Mean error in when they end; positive if late"),
        *estimate("recovery_absolute_error_days", "Mean size of that error"),
        _NOTE,
    ),
    is_result=True,
)

DROUGHT_CATEGORY_SKILL = Table(
    "drought_category_skill",
    "A version, target, reference and category",
    (
        _SCORED,
        TARGET,
        _REFERENCE,
        Column("category", "integer", "0 to 4: the row counts days in that category or worse"),
        Column("n_reference", "bigint", "The reference's station-days in it"),
        *estimate("detection", _DETECTION.format("it")),
        *estimate("false_alarm_ratio", _FALSE_ALARMS.format("it")),
        *estimate("skill_score", "Heidke's score: 1 is perfect, and 0 is chance"),
    ),
    is_result=True,
)

DROUGHT_CHANGES = Table(
    "drought_changes",
    "How often two versions give different categories: in all, at a station, or in a season",
    (
        _BASELINE,
        MODEL,
        TARGET,
        Column("dimension", "text", "`all`, `site` or `season`"),
        Column("part", "text", "`all`, the station, or the season in the station's hemisphere"),
        _N,
        Column("differs_share", "double", "Share of those days with different categories"),
        Column("drier_share", "double", "Share on which `model` has the more severe category"),
        Column("wetter_share", "double", "Share on which it has the less severe one"),
        _NOTE,
    ),
    is_result=True,
)

DROUGHT_COMPARISONS = Table(
    "drought_comparisons",
    "Which of two versions agrees better with a reference, for a target",
    (
        _BASELINE,
        MODEL,
        TARGET,
        _REFERENCE,
        _N,
        _N_SITES,
        _N_YEARS,
        Column("baseline_skill_score", "double", "The baseline's skill score on these days"),
        Column("model_skill_score", "double", "The model's"),
        *estimate("skill_score_change", "The model's less the baseline's"),
        *estimate("rank_correlation_change", "The same for the median station's rank correlation"),
        Column(
            "p_value", "double", "Of `skill_score_change`, times the number of tests of this pair, up to 1"
        ),
        Column("verdict", "text", "`better`, `worse`, `no detectable change` or `too little data`"),
        Column("reason", "text", "The verdict in words"),
        _NOTE,
    ),
    is_result=True,
)

MAP_SUMMARIES = Table(
    "map_summaries",
    "Two gridded versions and a target, over the whole grid",
    (
        _BASELINE,
        MODEL,
        TARGET,
        Column("file", "text", "The NetCDF file with every map, from the project's folder"),
        Column("first", "date", "The first day that both versions have"),
        Column("last", "date", "The last such day"),
        Column("n_days", "integer", "Days that both versions have"),
        Column("n_cells", "integer", "Cells that both versions have"),
        Column("n_changed_cells", "integer", "Those in which they differ at all"),
        Column("mean_difference", "double", "`model` less `baseline`, weighted by area"),
        Column("rms_difference", "double", "Root-mean-square difference, weighted by area"),
        Column("category_differs", "double", "Share of days in another drought category, weighted by area"),
        Column("n_stations", "integer", "Stations on the grid"),
        Column(
            "do_stations_observe", "boolean", "False if none observes the target, so that all were counted"
        ),
        Column("near_km", "double", "How far a station counts as near"),
        Column("far_share", "double", "Share of the change (area times squared difference) near no station"),
        Column("unlike_share", "double", "Share of it in cells that are like no station's cell"),
        Column("unseen_share", "double", "Share of it in cells that are neither near a station nor like one"),
        Column("unseen_area_share", "double", "Share of the area that such cells cover"),
    ),
    is_result=True,
)

MAP_CELLS = Table(
    "map_cells",
    "A cell of the grid of two versions, for a target. One that they do not both have holds nulls",
    (
        _BASELINE,
        MODEL,
        TARGET,
        Column("latitude", "real", "Degrees north"),
        Column("longitude", "real", "Degrees east, from −180 to 180"),
        Column("mean_difference", "real", "`model` less `baseline`"),
        Column("rms_difference", "real", "Root-mean-square difference"),
        Column(
            "anomaly_correlation", "real", "Of the two versions, less their means for each calendar month"
        ),
        Column("category_differs", "real", "Share of days in another drought category"),
        Column("is_unseen", "boolean", "Whether it is neither near a station nor like one"),
    ),
    is_result=True,
)

MAP_AREAS = Table(
    "map_areas",
    "The area in drought on a day, by one of two gridded versions",
    (
        _BASELINE,
        MODEL,
        TARGET,
        Column("version", "text", "`baseline` or `model`, by its name"),
        Column("date", "date", "The day"),
        *(Column(f"d{k}", "real", f"Share of the ranked area that is in D{k} or worse") for k in range(5)),
    ),
    is_result=True,
)
