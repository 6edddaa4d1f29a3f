"""Morris screening: which parameters matter, for which metric and where."""

from ..schema import MODEL, RUN_ID, TARGET, Column, Table, View, estimate

EMULATOR_PREFIX = "emulator/"

_EXPERIMENT = Column("experiment", "text", "Name of the `[sensitivity]` section, or `emulator/VERSION`")
_KEY = (_EXPERIMENT, MODEL, TARGET)
_KIND = Column(
    "kind", "text", "`built-in`, `outside`, or `emulator`: the emulator's sensitivity, not the model's"
)
_PARAMETER = Column(
    "parameter", "text", "A parameter, or a group `a+b`: a constrained set, or ones that vary together"
)
_METRIC = Column(
    "metric",
    "text",
    "`sae_` or `samd_` with `high`, `low` or `other`; `nitrogen_` with `p05`, `p50` or `p95`; "
    "`nse`, `log_nse`, `percent_bias`, `log_likelihood`",
)
_LOCATION = Column("location", "text", "The site; join `sites` for its position")
_IMPORTANCE = Column(
    "importance",
    "double",
    "μ* over the largest μ*, averaged over decision metrics and sites; null if `refit_share` is under 1",
)
_OVERALL_RANK = Column("rank", "integer", "By `importance`; 1 is the highest")
_IS_SELECTED = Column("is_selected", "boolean", "Some decision metric selects it at some location")

EXPERIMENTS = Table(
    "sensitivity_experiments",
    "An experiment and target, also when its result is withheld",
    (
        *_KEY,
        _KIND,
        Column("status", "text", "`complete`, `withheld`, or `waiting` for an outside model's outputs"),
        Column("reason", "text", "Why there is no result, or what was left out of it"),
        Column("n_parameters", "integer", "Parameters screened"),
        Column("n_runs", "integer", "Model runs in the design"),
        Column("n_failed_runs", "integer", "Runs that failed at one or more locations"),
        Column("n_locations", "integer", "Locations scored"),
        Column("n_gauged", "integer", "Those scored against observations"),
        Column("top_percent", "integer", "X of the top-X% rule behind `is_selected`"),
        Column("emulator_skill", "double", "R² of the emulator's daily values at sites that it has not seen"),
        Column("forcing_only_skill", "double", "The same for an emulator that is not given the parameters"),
    ),
    is_result=True,
)

SENSITIVITIES = Table(
    "sensitivities",
    "A parameter, metric and location",
    (
        *_KEY,
        _KIND,
        _PARAMETER,
        _METRIC,
        _LOCATION,
        Column("purpose", "text", "Whether the metric serves a `decision` or `calibration`"),
        Column("is_gauged", "boolean", "The location is scored against observations"),
        Column("mu_star", "double", "Mean absolute change of the metric over the parameter's whole range"),
        Column("mu_star_low", "double", "5% quantile of its bootstrap"),
        Column("mu_star_high", "double", "95% quantile of its bootstrap"),
        Column("mu", "double", "Mean signed effect; null for a group"),
        Column("sigma", "double", "Standard deviation of the effects; null for a group"),
        Column("cutoff", "double", "The μ* that `mu_star_high` must reach, for this metric and location"),
        Column("rank", "integer", "By μ* for this metric and location; 1 is the largest"),
        Column("rank_bin", "integer", "1 to 10: the tenth that its rank falls in; null if it has no effect"),
        Column("is_selected", "boolean", "`mu_star_high` reaches `cutoff`"),
        Column("entry_percent", "integer", "The smallest X at which the top-X% rule selects it"),
        Column("n_effects", "integer", "Effects behind μ*; those of failed runs are left out"),
        Column("n_tiny_moves", "integer", "Repaired steps under 1% of the range, which may inflate μ*"),
    ),
    is_result=True,
)

SELECTION = Table(
    "sensitivity_selection",
    "A parameter, over all metrics and locations",
    (
        *_KEY,
        _KIND,
        _PARAMETER,
        _IMPORTANCE,
        _OVERALL_RANK,
        _IS_SELECTED,
        Column(
            "is_selected_by_calibration", "boolean", "A calibration metric selects it; null with no gauge"
        ),
        Column("is_selected_at_gauges", "boolean", "A decision metric selects it at a gauge; null with none"),
        Column("is_missed_by_calibration", "boolean", "Decision metrics select it, calibration metrics not"),
        Column("is_missed_by_gauges", "boolean", "Only ungauged locations select it"),
        Column("n_locations_selected", "integer", "Locations where a decision metric selects it"),
        Column(
            "refit_share",
            "double",
            "Emulators only: the share of the refits that needed it. It is screened only if all did",
        ),
    ),
    is_result=True,
)

MULTIPLIERS = Table(
    "sensitivity_multipliers",
    "A proposed multiplier, metric and location",
    (
        *_KEY,
        Column("multiplier", "text", "Its name in the project file"),
        _METRIC,
        _LOCATION,
        Column(
            "verdict",
            "text",
            "`one multiplier`, `calibrate each`, `calibrate the large`, `none is large` or `too few runs`",
        ),
        Column("large", "text[]", "The members whose effect reaches the cutoff"),
    ),
    is_result=True,
)

FAILURES = Table(
    "sensitivity_failures",
    "A model run whose effects were left out",
    (
        *_KEY,
        Column("run", "integer", "Its number in the design"),
        Column("n_locations", "integer", "Locations at which it failed"),
        Column("reason", "text", "What went wrong"),
    ),
    is_result=True,
)

SOBOL = Table(
    "sobol_indices",
    "A selected parameter, decision metric and location",
    (
        *_KEY,
        _PARAMETER,
        _METRIC,
        _LOCATION,
        Column("first_order", "double", "Share of the metric's variance that the parameter explains alone"),
        Column("first_order_margin", "double", "Half-width of its 95% interval"),
        Column("total", "double", "The share with all its interactions"),
        Column("total_margin", "double", "Half-width of its 95% interval"),
        Column("n_samples", "integer", "Base samples whose runs all succeeded"),
    ),
    is_result=True,
)

CURVE = View(
    "sensitivity_curve",
    "The size of the selection at one X",
    (
        *_KEY,
        Column(
            "scope", "text", "The union over `decision` or `calibration` metrics, or `gauged decision` ones"
        ),
        Column("top_percent", "integer", "X, from 1 to 100"),
        Column("n_selected", "bigint", "Parameters and groups that are selected"),
    ),
    """with entries as (
        select experiment, model, target, scope, parameter, min(entry_percent) as entry
        from sensitivities, unnest(case when is_gauged and purpose = 'decision'
            then [purpose, 'gauged decision'] else [purpose] end) as scopes(scope)
        group by all)
    select experiment, model, target, scope, x::integer as top_percent,
        count(*) filter (entry <= x) as n_selected
    from entries, range(1, 101) as percents(x) group by experiment, model, target, scope, x""",
)

TREND = View(
    "sensitivity_trend",
    "A parameter, each time that a run computed its experiment",
    (
        RUN_ID,
        Column("computed", "timestamptz", "When that run began"),
        *_KEY,
        _KIND,
        _PARAMETER,
        _IMPORTANCE,
        _OVERALL_RANK,
        _IS_SELECTED,
    ),
    """select run_id, started as computed, experiment, model, target, kind, parameter, importance, rank,
    is_selected from sensitivity_selection_history left join runs using (run_id)""",
)

AGAINST_INFORMATION = View(
    "sensitivity_information",
    "A screened parameter, beside the information that it carries about the observations",
    (
        *_KEY,
        _KIND,
        Column("parameter", "text", "One parameter; the members of a group share its rank"),
        Column("screened_as", "text", "The parameter or group in `sensitivities`"),
        _IMPORTANCE,
        Column("sensitivity_rank", "integer", "By `importance`; 1 is the highest"),
        _IS_SELECTED,
        Column(
            "information_rank", "integer", "By `added_nats` among the version's parameters; 1 is the most"
        ),
        *estimate("added_nats", "What it adds to the forcing; null if the version's table does not hold it"),
        *estimate("lost_nats", "What is lost without it"),
    ),
    """with screened as (
        select *, unnest(string_split(parameter, '+')) as name from sensitivity_selection),
    carried as (
        select *,
            rank() over (partition by model, target order by added_nats desc)::integer as information_rank
        from input_information where kind = 'parameter' and added_nats is not null)
    select experiment, model, target, screened.kind, name as parameter, screened.parameter as screened_as,
        importance, screened.rank as sensitivity_rank, is_selected, information_rank,
        added_nats, added_nats_low, added_nats_high, lost_nats, lost_nats_low, lost_nats_high
    from screened left join carried using (model, target, name)""",
)
