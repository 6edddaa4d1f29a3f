"""What method `paper` stores beside its rows of `efficiencies`. All of it is in-sample."""

from ..schema import MODEL, RUN_ID, TARGET, Column, Table
from .benchmark import N_SITES

PAPER_CHECKS = Table(
    "paper_checks",
    "A model and target: how far its `paper` result can be trusted",
    (
        MODEL,
        TARGET,
        Column("tolerance", "double", "Fits stop when −ln p falls by less than this many nats a row"),
        Column("n_regressions", "integer", "Gaussian processes behind the result"),
        Column("n_unconverged", "integer", "Those that ran out of steps before reaching the tolerance"),
        Column("is_ordered", "boolean", "H(z) ≥ I(z;u) ≥ I(z;u,θ) ≥ I(z;y) holds"),
        Column("control_sites", "text[]", "The stations where the recipe also ran on meaningless input"),
        Column("control_entropy_nats", "double", "H(z) at those stations"),
        Column("real_nats", "double", "I(z;u) there, from their own weather"),
        Column("meaningless_nats", "double", "I(z;u) there, from weather of another place and season"),
        Column("real_efficiency", "double", "`real_nats` / `control_entropy_nats`"),
        Column("meaningless_efficiency", "double", "`meaningless_nats` / `control_entropy_nats`: memory"),
        *(
            Column(f"{name}_anomaly_correlation", "double", f"Mean over stations, for {meaning}")
            for name, meaning in (
                ("forcing", "the per-station regressions"),
                ("parameter", "the pooled regression"),
                ("model", "the model"),
            )
        ),
    ),
    is_result=True,
)

PAPER_HISTOGRAMS = Table(
    "paper_histograms",
    "An occupied cell of a histogram of observed against predicted, from which a `paper` result is counted",
    (
        MODEL,
        TARGET,
        Column("predictor", "text", "`forcing` (per station), `parameter` (pooled) or `model`"),
        Column("observed", "double", "Middle of the observation's bin"),
        Column("predicted", "double", "Middle of the prediction's bin"),
        Column("n", "bigint", "Steps in the cell"),
    ),
    is_result=True,
)

LAG_RELEVANCE = Table(
    "lag_relevance",
    "A lag of precipitation, in per-station regressions on precipitation alone",
    (
        TARGET,
        Column("forcing", "text", "The forcing dataset"),
        Column("span", "text", "`step` for a single step, `day` for a sum over 24 hours"),
        Column("lag_hours", "integer", "How long before the end of the scored step the span ends"),
        N_SITES,
        Column("inverse_length_scale", "double", "Median over stations; larger means more relevant"),
        Column("lower_quartile", "double", "Lower quartile over stations"),
        Column("upper_quartile", "double", "Upper quartile over stations"),
        Column("is_before_cut", "boolean", "The median has not yet levelled off at this lag"),
    ),
    is_result=True,
)

PAPER_REGRESSIONS = Table(
    "paper_regressions",
    "A regression of method `paper`. It scores only the record that it was trained on",
    (
        Column("key", "text", "Hash of its training data, tolerance, seed and method version"),
        RUN_ID,
        Column("fitted", "double[]", "Its value at each step of the record"),
        Column("n_processes", "integer", "Its Gaussian processes: one for wet steps and one for dry"),
        Column("n_unconverged", "integer", "Those that ran out of steps before reaching the tolerance"),
        Column("inverse_length_scales", "double[]", "By lag, for a regression of the lag analysis"),
    ),
)
