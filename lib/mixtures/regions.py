"""Regionalisation: a mixture for all places, each class and each site, the narrow borrowing from the wide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from propcache import cached_property

from .classes import ALL, VEGETATION_EDGES, band_names, groups, lineage
from .fitting import Recipe, fit_mixture
from .mixture import Mixture
from .sampling import Pairs

MIN_PAIRS = 30
Kind = Literal["all", "class", "site"]

# Pairs and components a fit may use. Series are autocorrelated, so more pairs add time but little knowledge.
_BUDGETS = {"all": (2000, 15, 2), "class": (1000, 8, 1), "site": (750, 6, 1)}
# A region with this many pairs, or a class with this many sites, borrows half of its density.
_PRIOR_PAIRS, _PRIOR_SITES = 50, 3
_SITE_VARIANCE_PAIRS = 20_000


@dataclass(frozen=True, eq=False)
class Region:
    name: str
    kind: Kind
    rows: np.ndarray
    wider: Sequence[str]  # whom to borrow from, nearest first
    site: str | None = None


@dataclass(frozen=True, eq=False)
class RegionFit:
    """`own_share` of the density is `own`, fitted to the region's pairs. The rest is `borrowed_from`'s."""

    mixture: Mixture
    own: Mixture | None
    own_share: float
    borrowed_from: str | None
    rows: np.ndarray  # the pairs of the narrowest region that contributes


@dataclass(frozen=True, eq=False)
class Regionalisation:
    """`noise` is the measurement error. No component is narrower, which keeps them off repeated values."""

    pairs: Pairs
    noise: float
    vegetation_edges: Sequence[float] = VEGETATION_EDGES
    min_pairs: int = MIN_PAIRS

    @cached_property
    def lineages(self) -> list[tuple[list[str], np.ndarray]]:
        """Each land cover and band that occur together: its classes, narrowest first, and its pairs."""
        pairs, bands = self.pairs, [*band_names(self.vegetation_edges), None]
        covers, of_site = np.unique([cover or "" for cover in pairs.land_covers], return_inverse=True)
        return [
            (lineage(str(covers[code // len(bands)]), bands[code % len(bands)]), rows)
            for code, rows in groups(of_site[pairs.site] * len(bands) + pairs.band % len(bands))
        ]

    @cached_property
    def regions(self) -> list[Region]:
        """Every region, each after those it may borrow from."""
        members: dict[str, list[np.ndarray]] = {}
        wider: dict[str, list[str]] = {}
        covers = set(self.pairs.land_covers)
        for names, rows in self.lineages:
            for place, name in reversed(list(enumerate(names))):
                members.setdefault(name, []).append(rows)
                # A whole land cover spans the bands, so it cannot borrow from one of them.
                wider[name] = [other for other in names[place + 1 :] if name not in covers or other == ALL]
        found = [
            Region(name, "all" if name == ALL else "class", np.sort(np.concatenate(parts)), wider[name])
            for name, parts in members.items()
        ]
        for site, rows in groups(self.pairs.site):
            name = self.pairs.site_names[site]
            label = f"site {name}" if name in members else name
            found.append(Region(label, "site", rows, lineage(self.pairs.land_covers[site], None), name))
        return found

    def obstacle(self, rows: np.ndarray) -> str | None:
        """Why these pairs cannot have a mixture of their own, if they cannot."""
        if rows.size < self.min_pairs:
            return f"{rows.size} pairs, and a fit needs {self.min_pairs}"
        for name, values in (("observed", self.pairs.observed), ("simulated", self.pairs.simulated)):
            if np.ptp(values[rows[: _BUDGETS["site"][0]]]) == 0:
                return f"the {name} values are constant"
        return None

    def fit_rows(self, rows: np.ndarray, kind: Kind, widening: float = 0) -> Mixture:
        """`widening` is variance added to every component along the observed axis."""
        most_pairs, most_components, starts = _BUDGETS[kind]
        rows, draws = rows[:most_pairs], self.pairs.simulated.shape[1]
        points = self.pairs.points(rows)
        recipe = Recipe(
            most_components, n_init=starts, reg_covar=(self.noise**2 + widening, self.noise**2), tol=5e-4
        )
        mass = np.full(len(points), 1 / draws)
        return fit_mixture(points, mass, recipe=recipe, rng=np.random.default_rng(0)).mixture

    def fit(self, regions: Sequence[Region], training: np.ndarray | None = None) -> dict[str, RegionFit]:
        """Fit `regions` on the pairs marked in `training`. The first is `all`, and has no obstacle."""
        fits: dict[str, RegionFit] = {}
        site_variance = 0.0
        for region in regions:
            rows = region.rows if training is None else region.rows[training[region.rows]]
            lender = None if region.kind == "all" else narrowest_fitted(region.wider, fits)
            if lender is None:
                site_variance = self._site_variance(rows[:_SITE_VARIANCE_PAIRS])
            elif self.obstacle(rows):
                fits[region.name] = RegionFit(fits[lender].mixture, None, 0.0, lender, fits[lender].rows)
                continue
            count = self.pairs.count(rows)
            share, widening = count / (count + _PRIOR_PAIRS), 0.0
            if region.kind != "site":
                # A class speaks for places with no tower, about which one tower's many pairs say little.
                # Components settle on single towers, so a kernel over sites (Scott's rule) spreads them.
                counts = np.bincount(self.pairs.site[rows], self.pairs.stands_for[rows])
                sites = counts.sum() ** 2 / (counts @ counts)
                share, widening = min(share, sites / (sites + _PRIOR_SITES)), site_variance * sites**-0.4
            own = self.fit_rows(rows, region.kind, widening)
            if lender is None:
                fits[ALL] = RegionFit(own, own, 1.0, None, rows)
            else:
                fits[region.name] = RegionFit(
                    own.blend(fits[lender].mixture, share), own, share, lender, rows
                )
        return fits

    def _site_variance(self, rows: np.ndarray) -> float:
        """The variance of the sites' offsets from a straight line, times its share of all the scatter."""
        observed, simulated, site = (
            self.pairs.observed[rows],
            self.pairs.simulated[rows, 0],
            self.pairs.site[rows],
        )
        covariance = np.cov(observed, simulated)
        residuals = observed - covariance[0, 1] / covariance[1, 1] * simulated
        counts, total = np.bincount(site), residuals.var(ddof=1)
        scatter = residuals - (np.bincount(site, residuals) / np.maximum(counts, 1))[site]
        within = scatter @ scatter / max(rows.size - np.count_nonzero(counts), 1)
        return float((total - within) ** 2 / total) if total > within else 0.0


def narrowest_fitted(names: Sequence[str], fits: dict[str, RegionFit]) -> str:
    return next(name for name in names if name in fits and fits[name].own_share > 0)
