"""What a run says of a dataset's files and stations."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import polars as pl

from ...warehouse.deliveries import IN_FORCE, Overlap, StoredDelivery
from ...warehouse.errors import listed
from ...warehouse.inventory import read_whole
from ...warehouse.pairing import in_words, longest_interval
from ...warehouse.project import Project
from ...warehouse.reader import Snapshot
from ...warehouse.tables.inputs import SENSORS
from ...warehouse.variables import LAYERS
from .ledger import Entry

MOST_LINES = 20
_COARSE = """select source, list(distinct site order by site), max(interval_seconds) from series
    where dataset = $dataset and variable in $variables and site in $sites and time between $first and $last
        and source <> 'derived' and interval_seconds > $step group by all order by all"""


def changes_in_words(changes: pl.DataFrame) -> str:
    added, revised, withdrawn = changes["n_added", "n_revised", "n_withdrawn"].sum().row(0)
    where = f"{n} sites" if (n := changes["site"].n_unique()) > 1 else changes[0, "site"]
    return f"{added:,} values added, {revised:,} revised and {withdrawn:,} withdrawn at {where}"


def lacking_sites(sites: Collection[str], reasons: Mapping[str, str]) -> list[str]:
    """A note for each reason why stations of the project have no values in a dataset."""
    by_reason: dict[str | None, list[str]] = {}
    for site in sorted(sites):
        by_reason.setdefault(reasons.get(site), []).append(site)
    return [f"no values at {listed(its, 30)}: {why or 'the data has none'}" for why, its in by_reason.items()]


def unused_probes(snapshot: Snapshot, dataset: str) -> Iterator[str]:
    """A note on each site that has soil moisture, but neither layer."""
    held = read_whole(snapshot, SENSORS).filter(dataset=dataset)
    layered = held.filter(pl.col("variable").is_in(list(LAYERS)))
    probes = held.filter(variable="soil_moisture").join(layered, on="site", how="anti")
    for site, sensor in probes.group_by("site").agg(pl.min("sensor")).sort("site").iter_rows():
        how = f'as in depths = {{ "{sensor}" = 0.05 }}' if sensor else "in a column `depth_m`"
        yield (
            f"{site} has soil moisture but neither layer, which needs a probe within the top "
            f"10 cm. Give depths in metres, {how}"
        )


def coarse_values(snapshot: Snapshot, project: Project, dataset: str, changes: pl.DataFrame) -> Iterator[str]:
    """A note on each file among the changes whose values are too far apart for the benchmark's step."""
    step = longest_interval(project.benchmark.step_seconds)
    held = read_whole(snapshot, SENSORS).filter(dataset=dataset)
    # A series of one short interval has a whole number of them, so only the others need to be read.
    usual = pl.col("seconds") // pl.col("n")
    odd = held.filter((usual > step) | (pl.col("seconds") % pl.col("n") > 0) | (step % usual.clip(1) > 0))
    if (odd := odd.join(changes, ["site", "variable"], "semi")).is_empty():
        return
    bindings = {
        "dataset": dataset,
        "step": step,
        "first": changes["first"].min(),
        "last": changes["last"].max(),
    }
    bindings |= {"variables": odd["variable"].unique().to_list(), "sites": odd["site"].unique().to_list()}
    for file, sites, seconds in snapshot.sql(_COARSE, bindings).iter_rows():
        yield (
            f"{file} has values every {in_words(seconds)} at {listed(sites)}, which is too coarse for the "
            f"[benchmark] step of {in_words(step)}. They are stored, but not scored"
        )


def newly_lacking(
    snapshot: Snapshot,
    project: Project,
    before: tuple[set[str], set[tuple[str, str]]],
    sites: set[str],
    left_out: Mapping[str, Mapping[str, str]],
) -> Iterator[str]:
    """Name each station that a dataset lacks, in the run in which that comes about.

    `before` are the project's sites when the run began, and the datasets with the sites that they had.
    A station needs observations in only one of the datasets.
    """
    old_sites, old_held = before
    held = set(read_whole(snapshot, SENSORS).select("dataset", "site").iter_rows())
    groups = [list(project.observations), *([name] for name in left_out if name not in project.observations)]
    for names in groups:
        had, has = ({site for name, site in pairs if name in names} for pairs in (old_held, held))
        if has:
            reasons = {site: why for name in names for site, why in left_out.get(name, {}).items()}
            known = old_sites - had if had else set()
            yield from (f"{listed(names)}: {note}" for note in lacking_sites(sites - has - known, reasons))


def left_behind(deliveries: Sequence[StoredDelivery], new: Sequence[StoredDelivery]) -> Iterator[str]:
    """Where a file has not rolled on, what it leaves out may be a mistake that is being mended."""
    earlier = {d.path: d for d in deliveries if d.delivery < new[0].delivery and d.status == IN_FORCE}
    for now, was in ((each, earlier[each.path]) for each in new if each.path in earlier):
        if now.first is None or now.last is None or was.first is None or was.last is None:
            continue
        if now.first > was.first and now.last > was.last:
            continue
        command = forget_command(now.dataset, now.path)
        if gone := sorted(set(was.sites or ()) - set(was.sites or () if now.sites is None else now.sites)):
            yield (
                f"{now.path} no longer has {listed(gone)}, whose values are kept. If they were a "
                f"mistake, run `{command} --site {shlex.quote(gone[0])}`" + " for each" * (len(gone) > 1)
            )
        elif (
            gone := sorted(set(was.variables or ()) - set(now.variables or ()))
        ) or now.n_stated < was.n_stated:
            yield (
                f"{now.path} no longer has {listed(gone) or 'some of its rows'}. The values are kept. "
                f"If they were a mistake, run `{command} --earlier`"
            )


def clashes(deliveries: Sequence[StoredDelivery], overlap: Overlap) -> Iterator[str]:
    paths = {each.delivery: each.path for each in deliveries}
    for (loser, winner), n in overlap.clashes.most_common(3):
        yield (
            f"{paths[loser]} and {paths[winner]} arrived together and differ in {n:,} values. Those of "
            f"{paths[winner]} are used. If one file is wrong, run "
            f"`{forget_command(deliveries[0].dataset)} --file FILE`"
        )


def forget_command(dataset: str, path: str | None = None) -> str:
    return shlex.join(["landaudit", "forget", dataset, *(["--file", path] if path else [])])


def refusals(entries: Iterable[Entry]) -> Iterator[str]:
    """Files that are refused for one cause share a line."""
    by_cause: dict[str | None, list[Entry]] = {}
    for entry in entries:
        if entry.status == "refused":
            by_cause.setdefault(entry.cause, []).append(entry)
    groups = list(by_cause.values())
    for first, *alike in groups[:MOST_LINES]:
        others = f" The same holds for {len(alike):,} more." * bool(alike)
        yield f"{first.path} ({first.dataset}) was refused: {first.cause}.{others}"
    if more := sum(map(len, groups[MOST_LINES:])):
        yield f"{more} more files of {groups[0][0].dataset} were refused; the `files` view lists them."
