"""Why a part of the Uncertainty page is missing, and what would fill it."""

from ...lib.benchmark.folds import FEWEST_SITES
from .. import words
from ..store import Store

_RUN = "It has not been worked out yet. `landaudit run` does that."
_LAGS_NEED = (
    "The method `paper` uses each station's earliest observations, and lags can be screened only if "
    "precipitation is known for the 120 days before them."
)


def why_no_forcing(store: Store, model: str, target: str) -> str:
    if store.project.benchmark.step == "1mo":
        return "This needs a `step` of one day or less. Monthly values are too few to train a regression."
    if not store.project.models[model].forcing:
        return (
            "This needs the version's weather. Name it as `forcing` in the version's section, and run again."
        )
    return "The forcing has no variable that covers enough of the observed steps."


def why_no_parameters(store: Store, model: str, target: str) -> str:
    section = store.project.models[model]
    n_sites = store.held_out.filter(model=model, target=target)["n_sites"].sum()
    has_table = bool(section.parameters or section.run)
    needs = (
        f"Parameters are judged by comparing stations. That needs {FEWEST_SITES} or more stations that share "
        "neither a grid cell nor their weather, and a table of `parameters` in the version's section."
    )
    has = f"This version is scored at {words.count(int(n_sites), 'station')}"
    facts = f"{has}." if has_table else f"{has}, and has no such table."
    if n_sites < FEWEST_SITES:
        remedy = (
            "With so few stations, the Sensitivity page shows how to test parameters by running the model."
        )
    elif not has_table:
        remedy = "Add the table, and start `landaudit run`."
    else:
        remedy = "Check that the table has values for these stations, and that enough of them lie apart."
    return f"{needs} {facts} {remedy}"


def why_no_regression(store: Store, model: str, target: str, is_pooled: bool) -> str:
    row = store.held_out.filter(model=model, target=target).to_dicts()
    if row and row[0]["forcing_nats"] is None and row[0]["note"]:
        return str(row[0]["note"])
    return why_no_parameters(store, model, target) if is_pooled else _RUN


def why_no_attribution(store: Store, model: str, target: str) -> str:
    if not store.project.benchmark_forcing(model):
        return why_no_forcing(store, model, target)
    if _has_run(store, "attribution", model, target):
        return "The record is too short to set a part of it aside for scoring. This needs more observations."
    return _RUN


def why_no_lags(store: Store, model: str, target: str) -> str:
    if not store.project.benchmark_forcing(model):
        return why_no_forcing(store, model, target)
    query = "select count(*) from coverage where dataset = ? and variable = 'precipitation'"
    if not store.sql(query, store.project.benchmark_forcing(model)).item():
        return "This needs precipitation, and the version's forcing has none."
    if "paper" not in store.project.benchmark.methods:
        return (
            "Lags are screened by the method `paper`, which is turned off. To turn it on, write "
            f'`methods = ["held-out", "paper"]` under `[benchmark]`, and start `landaudit run`. {_LAGS_NEED}'
        )
    if _has_run(store, "paper", model, target):
        return f"No station has enough suitable observations of this target. {_LAGS_NEED}"
    return _RUN


def _has_run(store: Store, stage: str, model: str, target: str) -> bool:
    query = "select count(*) > 0 from current_results where stage = ? and subject[1:2] = ?"
    return bool(store.sql(query, stage, (model, target)).item())
