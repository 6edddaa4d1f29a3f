"""What the checks have to say once all datasets are in."""

import polars as pl

from ...warehouse.project import Project
from ...warehouse.tables.checks import SAMPLING_CHECKS
from ...warehouse.writer import Writer

_MOST_LINES_OF_A_KIND = 8
_SPARSE_SECONDS = 12 * 3600

_NEW = """select dataset, kind, message from findings f where kind in ('future', 'stuck', 'joint', 'instant')
    and ((kind = 'instant' and ?) or exists (
        from changes c where run_id = ? and c.dataset = f.dataset and c.variable = f.variable
            and c.site = coalesce(f.site, c.site)))
    order by all"""
_PAIRABLE = f"""select dataset, site, variable,
        seconds = 0 and n > 2 and epoch(last - first) >= {_SPARSE_SECONDS} * (n - 1) as is_sparse
    from sensors where sensor is null and flag is null"""
_SPARSE = f"""select site from (
        select site, epoch(time - lag(time) over (partition by site order by time)) as gap
        from series where dataset = ? and variable = ? and site in ? and sensor is null)
    group by site having median(gap) >= {_SPARSE_SECONDS}"""


def check_records(writer: Writer, project: Project) -> list[str]:
    """Store which instants meet means, and return the findings about the series that this run has changed."""
    sampling = SAMPLING_CHECKS.conform(_instants_against_means(writer, project))
    if is_new := sampling.rows() != writer.sql("from sampling_checks order by all").rows():
        writer.replace(SAMPLING_CHECKS, sampling)
    lines = []
    for (dataset, kind), found in writer.sql(_NEW, [is_new, writer.run_id]).group_by(
        "dataset", "kind", maintain_order=True
    ):
        lines += [f"{dataset}: {message}" for message in found["message"].head(_MOST_LINES_OF_A_KIND)]
        if (more := len(found) - _MOST_LINES_OF_A_KIND) > 0:
            lines.append(f"{dataset}: the view `findings` lists {more} more of the kind `{kind}`.")
    return lines


def _instants_against_means(writer: Writer, project: Project) -> pl.DataFrame | None:
    """At a step of a day or more, a day's one instant is all that its mean is made of."""
    if project.benchmark.step in ("1h", "3h") or not project.models:
        return None
    held = writer.sql(_PAIRABLE).filter(pl.col("dataset").is_in([*project.observations, *project.models]))
    held = held.with_columns(is_model=pl.col("dataset").is_in(list(project.models)))
    meetings = held.filter("is_sparse").join(held.filter(~pl.col("is_sparse")), on=["site", "variable"])
    meetings = meetings.filter(pl.col("is_model") != pl.col("is_model_right")).sort("dataset", "variable")
    rows = []
    for (dataset, variable), its in meetings.group_by("dataset", "variable", maintain_order=True):
        # Frequent instants with long gaps between them are sparse on average only.
        if sites := writer.sql(_SPARSE, [dataset, variable, list(set(its["site"]))])["site"].to_list():
            against = ", ".join(sorted(set(its.filter(pl.col("site").is_in(sites))["dataset_right"])))
            rows.append({"dataset": dataset, "variable": variable, "against": against, "n_sites": len(sites)})
    return pl.DataFrame(rows) if rows else None
