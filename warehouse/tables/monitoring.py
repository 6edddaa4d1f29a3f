"""Verdicts on versions, trends, and alerts. A change is always the new version's value less the old one's."""

from ..schema import MODEL, RUN_ID, TARGET, Column, Table, View, estimate
from .benchmark import MONTH, N_SITES, SCORES, SKILL_SCORES, N

_PAIR = (MODEL, Column("baseline", "text", "The version that it is compared with"), TARGET)
_SHARED = Column("n", "bigint", "Station-steps that both versions have")
_VERDICT = Column(
    "verdict", "text", "`better`, `worse`, `mixed`, `no detectable change` or `too little data`"
)
_CHANGES = (
    *estimate("change_nats", "Change in the model's information"),
    *estimate("anomaly_change_nats", "Change in the information of its anomalies"),
)

COMPARISONS = Table(
    "comparisons",
    "A version against the baseline, per target",
    (
        *_PAIR,
        _SHARED,
        N_SITES,
        Column("n_units", "bigint", "Independent units behind the intervals: stations, or else periods"),
        Column("n_dropped_model", "bigint", "Steps left out because only the version has them"),
        Column("n_dropped_baseline", "bigint", "Steps left out because only the baseline has them"),
        Column("is_identical", "boolean", "The two give the same value at every shared step"),
        _VERDICT,
        Column("reason", "text", "The changes that count, or the smallest that could have been seen"),
        Column("coverage_note", "text", "Why some steps are left out; null if both have the same steps"),
        Column("advice", "text", "What to do next"),
        Column("cause", "text", "`forcing`, `parameters`, `structure`, `several` or `not separable`"),
        Column("cause_note", "text", "What differs between the versions, and which run would separate it"),
        *_CHANGES,
        *estimate("forcing_change_nats", "Change in `site_regression_nats`: what the forcing offers"),
        *estimate(
            "parameter_change_nats", "Change in `pooled_regression_nats`: what forcing and parameters offer"
        ),
    ),
    is_result=True,
)

COMPARISON_METRICS = Table(
    "comparison_metrics",
    "One of the six tests behind a verdict, or a share of steps without a usable value",
    (
        *_PAIR,
        Column(
            "metric",
            "text",
            "`information`, `anomaly_information`, `absolute_bias`, `ubrmse`, `anomaly_correlation` or "
            "`rmse`; where there are gaps, also `unusable_output` (missing or impossible) and "
            "`impossible_output`",
        ),
        Column("baseline_value", "double", "The baseline's value on the shared steps"),
        Column("model_value", "double", "The version's value on them"),
        *estimate("change", "Their difference"),
        Column("p_value", "double", "Two-sided, after Holm's correction over all metrics and targets"),
        Column("margin", "double", "A smaller change does not count"),
        Column("smallest_detectable", "double", "The smallest change that would have counted"),
        Column("outcome", "text", "`gain`, `loss`, or null if the change does not count"),
    ),
    is_result=True,
)

COMPARISON_PARTS = Table(
    "comparison_parts",
    "A comparison within part of its steps; these intervals are not corrected for their number",
    (
        *_PAIR,
        Column("dimension", "text", "`site`, `land_cover`, `season`, `weather` or `extremes`"),
        Column(
            "part",
            "text",
            "A station; a class; `winter` to `autumn`; `wet` or `dry`; `lowest tenth`, `middle` or "
            "`highest tenth` of the station's observations",
        ),
        Column("n", "bigint", "Shared steps; past 500,000, `weather` and `extremes` use a sample of them"),
        N_SITES,
        *_CHANGES,
        *estimate("rmse_change", "Change in root-mean-square error"),
    ),
    is_result=True,
)

CAUSE_STEPS = Table(
    "cause_steps",
    "A step from the baseline to a version, between two versions that differ in one thing",
    (
        *_PAIR,
        Column("step", "integer", "Its place on the way, from 1"),
        Column("cause", "text", "`forcing`, `parameters` or `structure`"),
        Column("from_model", "text", "The version before the step"),
        Column("to_model", "text", "The version after it"),
        Column("n", "bigint", "Station-steps that these two share"),
        _VERDICT,
        *_CHANGES,
    ),
    is_result=True,
)

OUTPUT_GAPS = Table(
    "output_gaps",
    "A version and target that gives no usable value at some observed steps inside its own span",
    (
        MODEL,
        TARGET,
        Column("n_missing", "bigint", "Steps at which the version has no value"),
        Column("n_impossible", "bigint", "Steps at which it has a value far outside the variable's range"),
        Column("unusable_fraction", "double", "Both, as a share of the observed steps in its span"),
        Column("n_sites", "bigint", "Stations with such steps"),
        Column("first", "date", "The first such step"),
        Column("last", "date", "The last one"),
        Column("is_serious", "boolean", "A value is impossible, or the share passes `margin_unusable`"),
        Column("message", "text", "The finding in words"),
    ),
    is_result=True,
)

RANKING = Table(
    "ranking",
    "A version's place among all versions of a target by one metric, on the station-months that all have",
    (
        MODEL,
        TARGET,
        Column("metric", "text", "One of the six tests of `comparison_metrics`"),
        N,
        N_SITES,
        *estimate("value", "The version's value"),
        Column("rank", "integer", "Its place, from 1 for the best"),
        Column("rank_best", "integer", "1, plus the number of versions that are shown to be better"),
        Column("rank_worst", "integer", "The number of versions, less those that are shown to be worse"),
        Column("note", "text", "Why the version is not ranked; it then has this one row"),
    ),
    is_result=True,
)

_MONTHLY_SKILL = [column for column in SKILL_SCORES if column.name not in ("kge", "nse", "std_ratio")]
_TRENDS = {
    **{name: meaning for name, meaning in SCORES.items() if not name.endswith("regression_nats")},
    "adjusted_nats": "`reference_nats` adjusted for station and season: the series to watch",
    "adjusted_anomaly_nats": "`reference_anomaly_nats` adjusted for station and season",
    "change_nats": "`reference_nats` less the baseline's on the same steps, adjusted for station and season",
    **{column.name: f"{column.description}; mean over stations" for column in _MONTHLY_SKILL},
    "adjusted_rmse": "`rmse` adjusted for station and season",
    "forcing_efficiency": "I(z;u) / H(z) over the 12 months that end with this one",
    "parameter_efficiency": "I(z;u,θ) / I(z;u) over those months",
    "structure_efficiency": "I(z;y) / I(z;u,θ) over them; I(z;y) / I(z;u) where there is no parameter bound",
}

TRENDS = Table(
    "trends",
    "A model, target and month",
    (
        MODEL,
        TARGET,
        MONTH,
        N,
        N_SITES,
        *(column for name, meaning in _TRENDS.items() for column in estimate(name, meaning)),
        Column("n_joined", "bigint", "Stations that have steps in this month and had none in the one before"),
        Column("n_left", "bigint", "Stations that had steps in the month before and have none in this one"),
        Column("is_forward", "boolean", "Some steps came after the regressions were trained"),
        Column("is_revised", "boolean", "Observations, forcing or output of this month have been revised"),
        Column("is_retrained", "boolean", "A run retrained the regressions when the record ended here"),
    ),
    is_result=True,
)

SKILL_LOSSES = Table(
    "skill_losses",
    "A version and target whose skill has fallen and not recovered",
    (
        MODEL,
        TARGET,
        Column("baseline", "text", "The version that it lost ground to; null if judged by its own history"),
        Column("score", "text", "`reference_nats`, `reference_anomaly_nats` or `rmse`"),
        Column("onset", "date", "The month that the loss began"),
        *estimate("loss", "Nats lost since then; for `rmse`, its rise as a fraction"),
    ),
    is_result=True,
)

_ACROSS_RUNS = [
    *("entropy_nats", "forcing_nats", "parameter_nats", "model_nats", "climatology_nats", "anomaly_nats"),
    *(
        f"{level}_{ratio}"
        for ratio in ("efficiency", "share")
        for level in ("forcing", "parameter", "structure")
    ),
]

RUN_TRENDS = View(
    "run_trends",
    "A held-out quantity of a model and target, as a run left it",
    (
        MODEL,
        TARGET,
        RUN_ID,
        Column("started", "timestamptz", "When the run began"),
        Column("quantity", "text", "A column of `efficiencies`"),
        *estimate("value", "Its value"),
        N,
        N_SITES,
        Column("is_network_changed", "boolean", "The stations differ from those of the result before"),
        Column("is_revised", "boolean", "Data behind it was revised since the result before"),
        Column("is_retrained", "boolean", "Regressions or histograms were fitted again since then"),
    ),
    f"""with stations as (
        select result_id, list(site order by site) as names from skill_history group by all),
    marked as (
        select e.*, started, provenance, lag(run_id) over earlier as run_before,
            coalesce(names <> lag(names) over earlier, false) as is_network_changed,
            coalesce(fit <> lag(fit) over earlier, false) as is_retrained
        from efficiencies_history e join runs using (run_id) join stations using (result_id)
        join (select result_id, provenance ->> '/training/key' as fit, provenance
            from results where stage = 'benchmark') using (result_id)
        where method = 'held-out' window earlier as (partition by model, target order by run_id)),
    revisions as (select distinct run_id, dataset, variable from changes
        where n_revised + coalesce(n_withdrawn, 0) > 0)
    select model, target, run_id, started, unnest([{
        ", ".join(
            f"{{quantity: '{name}', value: {name}, value_low: {name}_low, value_high: {name}_high}}"
            for name in _ACROSS_RUNS
        )
    }], recursive := true), n, n_sites, is_network_changed, is_revised, is_retrained
    from (select *, exists (
        from revisions r where r.run_id > run_before and r.run_id <= marked.run_id
            and json_exists(provenance, '/data/' || replace(replace(dataset, '~', '~0'), '/', '~1'))
            and (variable = target or dataset = (provenance ->> '/settings/forcing'))) as is_revised
        from marked)""",
)

_ALERT_ID = Column("alert_id", "bigint", "Number of the alert, counting from 1")

ALERTS = Table(
    "alerts",
    "An alert, open until `cleared`",
    (
        _ALERT_ID,
        Column(
            "kind",
            "text",
            "`worse version`, `worse drought`, `unusable output`, `loss of skill`, `stale feed`, "
            "`refused file` or `failed run`",
        ),
        Column("subject", "text", "A version and target, a dataset, or a command"),
        Column("message", "text", "What is wrong, as last seen"),
        Column("onset", "date", "For a loss of skill, the month that it began"),
        Column("raised", "timestamptz", "When it was first seen"),
        Column("cleared", "timestamptz", "When its cause was found gone; null while it is open"),
        Column("run_id", "bigint", "The run that raised it"),
    ),
)

DELIVERIES = Table(
    "deliveries",
    "An alert's message to one address",
    (
        _ALERT_ID,
        Column("event", "text", "`raised` or `cleared`"),
        Column("recipient", "text", "A short digest of the address, which itself is never stored"),
        Column("sent", "timestamptz", "When it was accepted; null while it is still to be sent"),
    ),
)
