"""Which inputs carry the information, and how each version stands against the simple benchmarks."""

from ..schema import MODEL, TARGET, Column, Table, estimate
from .benchmark import N_SITES

_N = Column("n", "bigint", "Steps in the sample that was scored")

INPUT_INFORMATION = Table(
    "input_information",
    "A model, target and input: a parameter, a group of parameters, or a forcing variable",
    (
        MODEL,
        TARGET,
        Column("kind", "text", "`parameter`, `group` or `forcing`"),
        Column("name", "text", "The input. A monthly climatology is one parameter"),
        Column("parameter_group", "text", "For a parameter: `soil`, `vegetation`, `snow` or `other`"),
        _N,
        N_SITES,
        *estimate(
            "added_nats",
            "Held-out information that it adds: a parameter to the forcing, a forcing to the calendar",
        ),
        *estimate("lost_nats", "Held-out information that is lost when it alone is left out"),
        *estimate(
            "efficiency",
            "Built-in model only: I(z; y(u, θi)) / I(z; u, θi), with the other parameters drawn at random",
        ),
    ),
    is_result=True,
)

LADDER = Table(
    "ladder",
    "A model, target and simple benchmark, both held out and scored on the same steps",
    (
        MODEL,
        TARGET,
        Column("rung", "integer", "0 for the station's climatology, then 1 to 3 up the PLUMBER ladder"),
        Column("benchmark", "text", "What the benchmark is, in words"),
        _N,
        N_SITES,
        *estimate("benchmark_nats", "What the benchmark tells of the observations"),
        *estimate("model_nats", "What the model tells of them, on this sample of steps only"),
        *estimate("difference_nats", "`model_nats` less `benchmark_nats`, paired"),
        Column("benchmark_rmse", "double", "The benchmark's root-mean-square error"),
        Column("model_rmse", "double", "The model's root-mean-square error"),
        *estimate("difference_rmse", "`model_rmse` less `benchmark_rmse`, paired"),
        Column(
            "outcome", "text", "The model `wins`, `loses` or `ties`, by the interval of `difference_nats`"
        ),
    ),
    is_result=True,
)
