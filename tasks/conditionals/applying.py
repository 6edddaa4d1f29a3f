"""Apply a dataset's stored conditionals to values from anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np

from ...lib.mixtures.classes import ALL, IGBP, band_names, groups, lineage, vegetation_bands
from ...lib.mixtures.pixels import summarise
from ...warehouse.errors import InputError, LandauditError, UsageError
from ...warehouse.project import Project
from ...warehouse.reader import Snapshot
from ...warehouse.tables.conditionals import SURROGATE_SUFFIX
from ...warehouse.variables import VARIABLES
from ..sources.tables.headers import plain_name
from .stored import as_mixture

Place = tuple[str | None, str | None]
"""A site and a land cover, either of which may be unknown."""


@dataclass(frozen=True)
class Layout:
    """What a file calls its values, land cover and vegetation fraction, where not by landaudit's names."""

    variable: str | None = None
    land_cover: str | None = None
    vegetation: str | None = None
    unit: str | None = None


@dataclass(frozen=True)
class Conditioned:
    summary: np.ndarray
    """A row for each of `Conditioner.outputs`; NaN where the value is missing or impossible."""
    region: np.ndarray
    """Index into `Conditioner.names`; −1 where the value is missing."""
    is_outside_range: np.ndarray


@dataclass
class Conditioner:
    """Conditions each value in its narrowest region, and keeps count for the user."""

    dataset: str
    target: str
    fits: dict[str, dict[str, Any]]
    site_covers: dict[str, str | None]
    levels: Sequence[float]
    region: str | None = None
    has_igbp_codes: bool = False
    n_values: int = 0
    n_outside: int = 0
    unknown_covers: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.names = list(self.fits)
        self._edges = self.fits[ALL]["vegetation_edges"]
        self._sites = {fit["site"].casefold(): name for name, fit in self.fits.items() if fit["site"]}
        self._covers = {_spelling(cover): cover for cover in self.site_covers.values() if cover}
        for code, (short, long) in enumerate(IGBP.items(), 1):
            spellings = [_spelling(short), _spelling(long), *[str(code)] * self.has_igbp_codes]
            ours = next((self._covers[name] for name in spellings if name in self._covers), short)
            self._covers = dict.fromkeys(spellings, ours) | self._covers

    @property
    def outputs(self) -> list[str]:
        return ["mean", "std", *(f"q{100 * level:02g}".replace(".", "_") for level in self.levels)]

    def apply(
        self, given: np.ndarray, places: Sequence[Place], place: np.ndarray, vegetation: np.ndarray
    ) -> Conditioned:
        """Flat arrays, NaN where missing. `place` is each value's index into `places`."""
        if np.count_nonzero(vegetation > 1.5) > np.count_nonzero(np.isfinite(vegetation)) / 2:
            raise InputError("the vegetation fraction must be from 0 to 1, not a percentage")
        bands = [*band_names(self._edges), None]
        choices = np.array([[self._choose(*where, band) for band in bands] for where in places], np.int32)
        region = np.where(np.isnan(given), -1, choices[place, vegetation_bands(vegetation, self._edges)])
        known = VARIABLES[self.target]
        is_possible = (known.lowest <= given) & (given <= known.highest)
        summary = np.full((len(self.outputs), given.size), np.nan)
        is_outside = ~is_possible & (region >= 0)
        for index, rows in groups(np.where(is_possible, region, -1)):
            if index >= 0:
                fit, values = self.fits[self.names[index]], given[rows]
                summary[:, rows] = summarise(as_mixture(fit), values, self.levels)
                is_outside[rows] = (values < fit["given_min"]) | (values > fit["given_max"])
        self.n_values += int(np.count_nonzero(region >= 0))
        self.n_outside += int(is_outside.sum())
        return Conditioned(summary, region, is_outside)

    def _choose(self, site: str | None, label: str | None, band: str | None) -> int:
        if self.region:
            return self.names.index(self.region)
        site = site and site.casefold()
        cover = self._covers.get(_spelling(label)) if label else self.site_covers.get(site or "")
        if label and not cover:
            self.unknown_covers.add(label)
        candidates = [self._sites.get(site or ""), *lineage(cover, band)]
        return self.names.index(next(n for n in candidates if n in self.fits and self.fits[n]["own_share"]))


def _spelling(land_cover: str) -> str:
    return plain_name(land_cover).removesuffix("s")


def load_conditioner(
    snapshot: Snapshot,
    project: Project,
    *,
    dataset: str | None,
    target: str | None,
    region: str | None,
    levels: Sequence[float],
    has_igbp_codes: bool,
) -> Conditioner:
    """The stored fits that the options name. An option may be left out where there is one natural choice."""
    subjects = snapshot.sql("select distinct dataset, target from mixtures order by all")
    if subjects.is_empty():
        raise LandauditError(
            "No conditional is stored yet. `landaudit run` fits them, or says why it cannot."
        )
    datasets = subjects["dataset"].unique(maintain_order=True).to_list()
    # A real satellite has the errors that SEBS's surrogate run imitates and its control run lacks.
    products = [name + SURROGATE_SUFFIX * bool(section.run) for name, section in project.satellite.items()]
    dataset = _chosen("--dataset", dataset, datasets, [name for name in products if name in datasets])
    target = _chosen("--target", target, subjects.filter(dataset=dataset)["target"].to_list())
    rows = snapshot.sql("from mixtures where dataset = ? and target = ? order by region", [dataset, target])
    fits = {row["region"]: row for row in rows.iter_rows(named=True)}
    covers = {
        site.casefold(): cover for site, cover in snapshot.sql("select site, land_cover from sites").rows()
    }
    region = region and _chosen("--region", region, list(fits))
    return Conditioner(dataset, target, fits, covers, levels, region, has_igbp_codes)


def _chosen(option: str, name: str | None, known: Sequence[str], preferred: Sequence[str] = ()) -> str:
    if name is None:
        if len(preferred or known) != 1:
            raise UsageError(f"Choose with {option}: {', '.join(known)}.")
        return (preferred or known)[0]
    folded = {other.casefold(): other for other in known}
    if name not in known and name.casefold() not in folded:
        closest = folded[get_close_matches(name.casefold(), folded, n=1, cutoff=0)[0]]
        raise UsageError(f"{option}: no conditional is stored for {name!r}; the nearest is {closest!r}.")
    return name if name in known else folded[name.casefold()]
