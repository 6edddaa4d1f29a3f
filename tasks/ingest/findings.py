"""Tell the user what the checks found in the records that a run has changed."""

from collections.abc import Iterator

import polars as pl

from ...warehouse.errors import listed
from ...warehouse.project import Project
from ...warehouse.writer import Writer

JOINT = "joint: "
"""How the flag begins that marks a change of sensor."""

_MOST_JOINTS = 10
_CHANGED = "(from changes where run_id = ?)"
_FLAGGED = f"""select dataset, flag, variable, list(distinct site order by site) as sites,
        min(s.first) as first, max(s.last) as last
    from sensors s semi join {_CHANGED} c using (dataset, site, variable)
    where flag in ('future', 'stuck') or (starts_with(flag, '{JOINT}') and sensor is null)
    group by dataset, flag, variable, if(flag in ('future', 'stuck'), null, site) order by all"""


def check_records(writer: Writer, project: Project) -> list[str]:
    """Call this once all datasets are in."""
    flagged = writer.sql(_FLAGGED, [writer.run_id])
    return [*_flagged_stretches(flagged), *_joints(flagged)]


def _flagged_stretches(flagged: pl.DataFrame) -> Iterator[str]:
    groups = flagged.filter(pl.col("flag").is_in(["future", "stuck"])).group_by(
        "dataset", "flag", maintain_order=True
    )
    merged = groups.agg(
        "variable", pl.col("sites").explode().unique().sort(), pl.min("first"), pl.max("last")
    )
    for dataset, flag, variables, sites, first, last in merged.iter_rows():
        what = f"{dataset}: {listed(variables)} at {listed(sites)}"
        if flag == "future":
            yield (
                f"{what} has values that are dated in the future, up to {last:%Y-%m-%d}. They are flagged "
                "`future` and are not used. Correct the dates in the source."
            )
        else:
            yield (
                f"{what} stays at one value for months, between {first:%Y-%m-%d} and {last:%Y-%m-%d}. "
                "Those values are flagged `stuck` and are not used."
            )


def _joints(flagged: pl.DataFrame) -> Iterator[str]:
    joints = flagged.filter(pl.col("flag").str.starts_with(JOINT)).sort("dataset", "sites", "first")
    for dataset, flag, variable, (site,), first, _ in joints.head(_MOST_JOINTS).iter_rows():
        change = flag.removeprefix(JOINT)
        yield f"{dataset}: {variable} at {site} joins two sensors on {first:%Y-%m-%d}: {change}."
    if len(joints) > _MOST_JOINTS:
        yield f"The view `findings` lists {len(joints) - _MOST_JOINTS} more changes of sensor."
