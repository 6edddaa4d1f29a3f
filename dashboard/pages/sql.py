"""The SQL page, which only the dashboard has."""

import polars as pl
import polars.selectors as cs
import streamlit as st

from ...warehouse.export import to_json_rows
from ...warehouse.guarded import LONGEST_QUERY, Answer, Limits, QueryRefused, guarded_sql
from ...warehouse.schema import Table, relations
from .. import markup, words
from ..canvas import Canvas, Page
from ..store import Store, named

EXAMPLES = {
    "Where the uncertainty lies": """select model, target, forcing_share, parameter_share, structure_share
from efficiencies
where method = 'held-out'
order by target, model""",
    "Verdicts against the baseline": """select model, target, verdict, cause, change_nats, reason
from comparisons
order by change_nats""",
    "The ten weakest stations": """select model, target, site, name, anomaly_correlation, rmse
from skill join sites using (site)
order by anomaly_correlation
limit 10""",
    "Information by land cover": """select model, target, land_cover,
    sum(n * anomaly_nats) / sum(n) as anomaly_nats
from monthly_scores join sites using (site)
group by all
order by all""",
    "The most flagged series": """select dataset, site, variable, n, n_flagged, flags
from coverage
order by n_flagged desc
limit 20""",
    "Time taken by each stage": """select run_id, started, stage, seconds
from stages join runs using (run_id)
order by run_id desc, seconds desc""",
}
_SHOWN_ROWS = 2000
_SHOWN_CHARACTERS = 500
_FIRST_VIEWS = ("efficiencies", "comparisons", "skill", "trends", "pairs", "series", "sites")


def draw(canvas: Canvas, store: Store) -> None:
    if store.last_run is None:
        canvas.empty("The warehouse is empty.")
    limits = Limits()
    meaning = (
        f"DuckDB SQL, read-only, for at most {limits.seconds:g} seconds, {limits.memory_mb:,} MB and "
        f"{limits.rows:,} rows. Times are UTC."
    )
    with canvas.card("Query", meaning):
        query = _editor()
        try:
            with canvas.working():
                answer = _answer(store, query)
        except QueryRefused as error:
            st.code(str(error), language=None, wrap_lines=True)
        else:
            _show(canvas, answer)
    with canvas.card(
        "Schema", "A result view holds the latest results; add _history to its name for all of them."
    ):
        _schema(canvas)


def _editor() -> str:
    def take(widget: str) -> None:
        if (text := st.session_state[widget]) is not None:
            st.query_params["query"] = EXAMPLES[text] if widget == "example" else text

    query = st.session_state["query"] = st.query_params.get("query", next(iter(EXAMPLES.values())))
    st.session_state["example"] = next((name for name, text in EXAMPLES.items() if text == query), None)
    st.text_area(
        "SQL",
        key="query",
        height=150,
        max_chars=LONGEST_QUERY,
        label_visibility="collapsed",
        on_change=take,
        args=("query",),
    )
    with st.container(horizontal=True):
        # Leaving the editor is what sends its text, so the button needs no action of its own.
        st.button("Run", type="primary", icon=":material/play_arrow:")
        st.selectbox(
            "Examples",
            list(EXAMPLES),
            None,
            key="example",
            placeholder="Examples",
            label_visibility="collapsed",
            width=280,
            on_change=take,
            args=("example",),
        )
    return query


def _answer(store: Store, query: str) -> Answer:
    """Only the reader's last answer is kept, since one may be large."""
    asked = (query, store.snapshot)
    if st.session_state.get("asked") != asked:
        st.session_state["answer"] = guarded_sql(store.snapshot, query)
        st.session_state["asked"] = asked
    return st.session_state["answer"]


def _show(canvas: Canvas, answer: Answer) -> None:
    rows = answer.rows
    shown = rows.head(_SHOWN_ROWS).with_columns(
        cs.string().str.head(_SHOWN_CHARACTERS), cs.decimal().cast(pl.Float64)
    )
    st.dataframe(shown.to_arrow(), hide_index=True, placeholder=words.MISSING)
    count = f"Cut at the limit of {len(rows):,} rows" if answer.is_cut else words.count(len(rows), "row")
    more = f"; the first {_SHOWN_ROWS:,} are shown, and the downloads hold the rest" * (
        len(rows) > _SHOWN_ROWS
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        canvas.note(f"{count}{more}.")
        canvas.download(rows, "query")
        st.download_button(
            "Download JSON",
            lambda: to_json_rows(rows),
            "query.json",
            "application/json",
            on_click="ignore",
            type="tertiary",
            icon=":material/download:",
        )


def _schema(canvas: Canvas) -> None:
    declared = relations()
    names = [*_FIRST_VIEWS, *sorted(declared.keys() - set(_FIRST_VIEWS))]
    relation = declared[canvas.choose("schema", "View", named(names))]
    columns = relation.stored_columns if isinstance(relation, Table) else relation.columns
    canvas.note(
        markup.join([markup.strong("One row is:"), markup.with_code(relation.description + ".")], " ")
    )
    rows = (
        [markup.code(column.name), column.type, markup.with_code(column.description)] for column in columns
    )
    canvas.html(markup.table(["Column", "Type", "Meaning"], rows))
    listed = ([markup.code(name), markup.with_code(declared[name].description)] for name in sorted(names))
    canvas.html(markup.folded(f"All {len(names)} views", markup.table(["View", "One row is"], listed)))


PAGE = Page("SQL", "terminal", "Ask the warehouse anything that the pages do not show.", draw)
