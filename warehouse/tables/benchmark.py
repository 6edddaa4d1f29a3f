"""Row scores, their monthly sums, and the results of the information benchmark."""

from ..schema import MODEL, RUN_ID, SITE, TARGET, Column, Table, estimate

N = Column("n", "bigint", "Scored steps")
N_SITES = Column("n_sites", "bigint", "Stations with scored steps")
MONTH = Column("month", "date", "First day of the month, on the station's standard clock")
IS_FORWARD = Column(
    "is_forward", "boolean", "Arrived after the regressions were trained; such steps tend to score lower"
)

SCORES = {
    "entropy_nats": "H(z): the entropy of the observations",
    "forcing_nats": "I(z;u): what the forcing tells of them at a known station",
    "parameter_nats": "I(z;u,θ): what forcing and parameters tell of them at an unseen station",
    "model_nats": "I(z;y): what the model tells of them",
    "climatology_nats": "What station and season alone tell of them",
    "anomaly_nats": "What the model's anomalies tell of theirs, each from the station's seasonal cycle",
    "site_regression_nats": "What regressions that know the station, and never see the model, tell of them",
    "pooled_regression_nats": "What the pooled regression, which never sees the model, tells of them",
    "reference_nats": "`model_nats` by histograms frozen on the reference period",
    "reference_anomaly_nats": "`anomaly_nats` by histograms frozen on the reference period",
}
"""The columns of `pairs` whose mean over any set of rows is that set's information."""

PAIRS = Table(
    "pairs",
    "A step scored by the held-out method",
    (
        MODEL,
        TARGET,
        SITE,
        Column("time", "timestamptz", "End of the step"),
        MONTH,
        IS_FORWARD,
        Column("is_wet", "boolean", "Precipitation fell during the step; null if it is unknown"),
        Column("observed", "double", "The observation"),
        Column("simulated", "double", "The model's value"),
        Column("observed_anomaly", "real", "The observation less the station's seasonal cycle"),
        Column("simulated_anomaly", "real", "The model's value less its own seasonal cycle there"),
        Column("site_prediction", "real", "Held-out prediction from the station's forcing"),
        Column(
            "pooled_prediction", "real", "Prediction from forcing and parameters, made without the station"
        ),
        *(Column(name, "real", meaning) for name, meaning in SCORES.items()),
    ),
    partition_by=("model", "target"),
)

MONTHLY_SCORES = Table(
    "monthly_scores",
    "A model, target, site and month: means over its rows of `pairs`, to be weighted by `n`",
    (
        MODEL,
        TARGET,
        SITE,
        MONTH,
        IS_FORWARD,
        N,
        *(Column(name, "double", meaning) for name, meaning in SCORES.items()),
        *(
            Column(name, "double", f"Mean of {meaning}")
            for kind, label in (("", "value"), ("_anomaly", "anomaly"))
            for name, meaning in (
                (f"observed{kind}", f"the observed {label}"),
                (f"simulated{kind}", f"the simulated {label}"),
                (f"observed{kind}_squared", f"the observed {label} squared"),
                (f"simulated{kind}_squared", f"the simulated {label} squared"),
                (f"cross{kind}", f"the observed {label} times the simulated one"),
            )
        ),
    ),
)

_SPLIT = ("entropy_nats", "forcing_nats", "parameter_nats", "model_nats", "climatology_nats", "anomaly_nats")
_ESTIMATES = {
    **{name: SCORES[name] for name in (*_SPLIT, "site_regression_nats", "pooled_regression_nats")},
    "forcing_efficiency": "I(z;u) / H(z)",
    "parameter_efficiency": "I(z;u,θ) / I(z;u)",
    "structure_efficiency": "I(z;y) / I(z;u,θ); I(z;y) / I(z;u) where there is no parameter bound",
    "signal_nats": "What could be known of the observations at all: H(z) less sensor noise and drift",
    "noise_share": "Part of the missing information, H(z) − I(z;y), that is sensor noise and drift",
    "forcing_share": "Part of it that the forcing loses; under `paper`, with the observations' error",
    "parameter_share": "Part of it that the parameters lose",
    "structure_share": "Part of it that the structure loses; with the parameters' if they have no bound",
    "unresolved_share": "Part of it that the regressions would lose even with exact inputs",
}

EFFICIENCIES = Table(
    "efficiencies",
    "A model, target and method",
    (
        MODEL,
        TARGET,
        Column("method", "text", "`held-out`, or `paper`, which is in-sample"),
        N,
        N_SITES,
        *(column for name, meaning in _ESTIMATES.items() for column in estimate(name, meaning)),
        Column("forcing_predictor", "text", "The predictor that gave `forcing_nats` at most stations"),
        Column("parameter_predictor", "text", "The predictor that gave `parameter_nats` at most stations"),
        Column("is_structure_resolved", "boolean", "The structure is shown to lose information"),
        Column(
            "leading_source", "text", "`forcing`, `parameters` or `structure`; null unless it clearly leads"
        ),
        Column("summary", "text", "How much of the missing information can be recovered, and where"),
        Column("note", "text", "Why a column is null, or another limit of this result"),
        Column(
            "warning", "text", "A sign that the result is not to be trusted, such as a wrong sign or scale"
        ),
    ),
    is_result=True,
)

SKILL_SCORES = (
    Column("bias", "double", "Mean of simulated minus observed"),
    Column("rmse", "double", "Root-mean-square error"),
    Column("ubrmse", "double", "Root-mean-square error once the bias is removed"),
    Column("correlation", "double", "Pearson correlation"),
    Column("anomaly_correlation", "double", "Correlation of the anomalies from the seasonal cycle"),
    Column("kge", "double", "Kling-Gupta efficiency (Gupta et al. 2009)"),
    Column("nse", "double", "Nash-Sutcliffe efficiency: 1 is perfect, and 0 is as good as the observed mean"),
    Column("std_ratio", "double", "Standard deviation of the simulated values over that of the observed"),
)

SKILL = Table(
    "skill",
    "A model, target and site",
    (
        MODEL,
        TARGET,
        SITE,
        N,
        *SKILL_SCORES,
        *(Column(name, "double", SCORES[name]) for name in _SPLIT[1:]),
        Column("forcing_predictor", "text", "The predictor chosen, without this station, for `forcing_nats`"),
        Column("parameter_predictor", "text", "Likewise for `parameter_nats`"),
    ),
    is_result=True,
)

REGRESSIONS = Table(
    "regressions",
    "A fitted regression or set of histograms",
    (
        Column("key", "text", "Hash of its training data, settings and method version"),
        RUN_ID,
        Column("state", "blob", "Its arrays, in safetensors format"),
        Column("checksum", "text", "SHA-256 of `state`; a damaged one is trained again"),
    ),
)
