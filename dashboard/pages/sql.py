"""The SQL page, which only the dashboard has."""

from typing import Any
from urllib.parse import quote

import polars as pl
import polars.selectors as cs
import streamlit as st
from markupsafe import Markup

from ...warehouse.export import to_json_rows
from ...warehouse.guarded import LONGEST_QUERY, Answer, Limits, QueryRefused, guarded_sql
from ...warehouse.query_errors import naming_a_real_view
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
        f"Write a query in DuckDB's SQL. It can only read, and may use {limits.seconds:g} seconds and "
        f"{limits.memory_mb:,} MB, and return {limits.rows:,} rows. Times are in UTC."
    )
    with canvas.card("Query", meaning):
        query, actions = _editor()
        try:
            with canvas.working():
                answer = _answer(store, query)
        except QueryRefused as error:
            st.code(naming_a_real_view(str(error)), language=None, wrap_lines=True)
        else:
            _show(canvas, answer)
            with actions:
                _downloads(canvas, answer)
        # By this, assets/links.js knows that the downloads are those of the text in the editor.
        canvas.html(Markup('<span data-answered="{}"></span>').format(quote(query)))
    with canvas.card(
        "Schema", "A result view holds the latest results; add _history to its name for all of them."
    ):
        _schema(canvas)


def _editor() -> tuple[str, Any]:
    """The query, and the strip of buttons under it."""

    def take(widget: str) -> None:
        if (text := st.session_state[widget]) is not None:
            st.query_params["query"] = EXAMPLES[text] if widget == "example" else text

    # A widget's state goes when the reader leaves the page, so the query is kept under another key too.
    if "query" not in st.query_params and "last query" in st.session_state:
        st.query_params["query"] = st.session_state["last query"]
    if "query" in st.query_params:
        st.session_state["last query"] = st.query_params["query"]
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
    with (actions := st.container(horizontal=True, key="query-actions", vertical_alignment="center")):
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
    return query, actions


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
    if answer.is_cut:
        detail = (
            f"The query has more than {len(rows):,} rows. The page shows the first {len(shown):,}, and the "
            f"downloads are cut too, after {len(rows):,}. `landaudit sql --format csv` gives every row."
        )
        canvas.html(markup.banner("warning", "The result is cut", markup.with_code(detail)))
    else:
        more = f" The page shows the first {len(shown):,}, and the downloads hold them all."
        canvas.note(f"The result has {words.count(len(rows), 'row')}." + more * (len(shown) < len(rows)))


def _downloads(canvas: Canvas, answer: Answer) -> None:
    name = f"query-first-{len(answer.rows)}-rows" if answer.is_cut else "query"
    canvas.download(answer.rows, name)
    st.download_button(
        "Download JSON",
        lambda: to_json_rows(answer.rows),
        f"{name}.json",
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
