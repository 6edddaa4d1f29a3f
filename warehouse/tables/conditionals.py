"""What a station would have measured, given a satellite's or a model's value."""

from ..schema import SITE, TARGET, Column, Table

SURROGATE_SUFFIX = "/surrogate"

_KEY = (
    Column("dataset", "text", "A satellite product or a model version; `NAME/surrogate` is SEBS's noisy run"),
    TARGET,
    Column("region", "text", "`all`, a class such as `GRA`, `GRA/0.3-0.6` or `all/0.3-0.6`, or a site"),
)
_GIVEN = Column("given", "double", "The dataset's value, in the target's unit")

MIXTURES = Table(
    "mixtures",
    "The joint density of (observed, given) in a region",
    (
        *_KEY,
        Column("kind", "text", "`all`, `class` or `site`"),
        Column("site", "text", "The station, when `kind` is `site`"),
        Column("n", "bigint", "Pairs in the region"),
        Column("n_sites", "integer", "Stations in the region"),
        Column("own_share", "double", "Share of the density fitted to these pairs; 0 if they are too few"),
        Column("borrowed_from", "text", "The wider region that gives the rest"),
        Column("n_components", "integer", "Components fitted to the region's own pairs"),
        Column("given_min", "double", "Lowest given value in the fitted range"),
        Column("given_max", "double", "Highest given value in the fitted range"),
        Column("observed_min", "double", "Lowest observed value in the fitted range"),
        Column("observed_max", "double", "Highest observed value in the fitted range"),
        Column("vegetation_edges", "double[]", "Where the classes divide vegetation fraction"),
        Column("weights", "double[]", "One for each component, borrowed ones included"),
        Column("means", "double[]", "Two for each component: observed, given"),
        Column("covariances", "double[]", "Four for each component: its 2 × 2 matrix, row by row"),
    ),
    is_result=True,
)

CONDITIONALS = Table(
    "conditionals",
    "A point of a conditional curve",
    (
        *_KEY,
        _GIVEN,
        Column("mean", "double", "Expected observation"),
        Column("std", "double", "Its standard deviation"),
        Column("entropy_nats", "double", "Differential entropy, with the target in its unit"),
        Column("q05", "double", "5% quantile"),
        Column("q50", "double", "Median"),
        Column("q95", "double", "95% quantile"),
    ),
    is_result=True,
)

CONDITIONAL_POINTS = Table(
    "conditional_points",
    "A pair from a small random sample of a region, for drawing",
    (*_KEY, SITE, _GIVEN, Column("observed", "double", "The station's value")),
    is_result=True,
)

CONDITIONAL_CALIBRATION = Table(
    "conditional_calibration",
    "A kind of fit, scored on pairs of a region that it never saw",
    (
        *_KEY,
        Column("fit", "text", "`mixture`, `linear` (Gaussian), or `by class`: each pair in its own class"),
        Column("held_out", "text", "`sites` or `days`"),
        Column("n", "bigint", "Pairs scored"),
        Column("crps", "double", "Continuous ranked probability score in the target's unit; lower is better"),
        Column("log_score", "double", "Mean log density of the observations, in nats; higher is better"),
        Column("coverage_50", "double", "Share of observations inside the central 50% interval"),
        Column("coverage_90", "double", "Share of observations inside the central 90% interval"),
        Column("rank_histogram", "double[]", "Share in each tenth of the distribution; 0.1 when calibrated"),
    ),
    is_result=True,
)

CONDITIONAL_SIMILARITIES = Table(
    "conditional_similarities",
    "A joint density compared with another",
    (
        *_KEY,
        Column("comparison", "text", "`version`, `year`, `surrogate` or `region`"),
        Column("other", "text", "The other dataset, the earlier year, the surrogate run or the other region"),
        Column("year", "integer", "The later year, when `comparison` is `year`"),
        Column("l2_correlation", "double", "1 for identical densities, 0 for disjoint ones"),
    ),
    is_result=True,
)
