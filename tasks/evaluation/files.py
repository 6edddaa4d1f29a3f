"""Read files without a project. They are checked as ingest does, and nothing is stored."""

import glob
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from ...analysis.wording import count
from ...warehouse.errors import InputError, UsageError, listed
from ...warehouse.pairing import DAY
from ...warehouse.project.datasets import Series, Sites
from ...warehouse.tables.inputs import SITES
from ...warehouse.time_series import Extent, SeriesByKey, as_delivered, flag_code, flag_labels, split_series
from ...warehouse.variables import names_of
from ..ingest.reading import as_configured
from ..ingest.review import QualityReview
from ..sources.base import Context, File, reader_for
from ..sources.files import is_litter, unpacked
from .arrays import ONE_STATION
from .matching import Block, Dataset, Matched, match, shared_targets, standing_in

Keys = Mapping[str, Any]

_ASSUMED = {"stamp": "times were taken as the starts of their intervals", "clock": "times were taken as UTC"}
_LOCAL = "local times were kept as they are"


@dataclass(frozen=True)
class _Context(Context):
    assumed: set[str] = field(default_factory=set)

    def utc_offset(self, site: str) -> float:
        if (hours := self.details.get(site, {}).get("utc_offset_hours")) is None:
            self.assumed.add(_LOCAL)
        return hours or 0


def match_files(
    observed: str,
    models: Sequence[str],
    *,
    observed_keys: Keys,
    model_keys: Keys,
    sites: Path | None = None,
    targets: Sequence[str] = (),
    step: str | None = None,
) -> Matched:
    """Each location is a file, a folder or a glob. The keys are those of a project's dataset sections."""
    reader = _Reader(sites)
    truth = reader.read(observed, observed, "observations", observed_keys)
    versions = [reader.read(name, its, "models", model_keys) for name, its in _named(models).items()]
    notes = reader.notes
    for version in versions:
        for own, target in standing_in(truth.variables, version.name, version.variables, notes).items():
            version.rename(own, target)
    chosen = shared_targets(
        list(truth.variables), {v.name: list(v.variables) for v in versions}, targets, notes
    )
    for dataset in (truth, *versions):
        dataset.variables = {name: dataset.variables[name] for name in chosen if name in dataset.variables}
    notes += (f"{observed}: {text}" for name, text in reader.flagged if name in chosen)
    matched = match(truth, versions, step, reader.sites.to_dict(), notes)
    _check_same_assumptions(reader.assumed, [truth, *versions], matched.step_seconds)
    for assumption in sorted(set().union(*reader.assumed.values())):
        notes.append(
            f"{listed([name for name, its in reader.assumed.items() if assumption in its])}: {assumption}."
        )
    return matched._replace(notes=list(dict.fromkeys(notes)))


def _named(locations: Sequence[str]) -> dict[str, str]:
    """By the file's name without its ending, or by the whole path where those would be the same."""
    if len(set(locations)) < len(locations):
        raise UsageError("The same model is named twice.")
    paths = [Path(its.removesuffix(".gz")) for its in locations]
    stems = [path.name if path.is_dir() else path.stem for path in paths]
    is_clear = len(set(stems)) == len(stems) and all(stem and not glob.has_magic(stem) for stem in stems)
    return dict(zip(stems if is_clear else locations, locations, strict=True))


def _check_same_assumptions(assumed: Mapping[str, set[str]], datasets: Sequence[Dataset], step: int) -> None:
    """A guess at the clock is harmless if it moves all files alike. Below a day, any other is not."""
    if step >= DAY or len({frozenset(its) for its in assumed.values()}) == 1:
        return
    name = max((dataset.name for dataset in datasets), key=lambda name: len(assumed[name]))
    raise InputError(
        f"{name} does not say what its times mean, and another file does, so their hours cannot be matched. "
        "Give the keys `stamp` (start, middle or end) and `clock` (utc or local-standard) with --observed or "
        "--model, or the stations' `utc_offset_hours` with --sites; or use --step 1d."
    )


class _Reader:
    """Reads one dataset after another. The observations' stations are those that the models are read at."""

    def __init__(self, sites: Path | None) -> None:
        self.sites = SITES.conform()
        self.notes: list[str] = []
        self.flagged: list[tuple[str, str]] = []
        self.assumed: dict[str, set[str]] = {}
        if sites:
            from ..ingest.site_table import read_site_files

            try:
                self.sites = read_site_files({str(sites): sites}, Sites(path=str(sites)))
            except InputError as error:
                raise InputError(f"{sites}: {error}.") from None

    def read(self, name: str, location: str, role: str, given: Keys) -> Dataset:
        paths, self.assumed[name] = _files_at(location), set()
        section = _section({"path": str(paths[0]), **given})
        reader, frames = reader_for(section.format), []
        describing = getattr(reader, "SITE_PATTERNS", ())
        patterns = [*reader.PATTERNS, *describing]
        if others := [
            path for path in paths if len(paths) > 1 and not File.at(path).matches([*patterns, "*.zip"])
        ]:
            self.notes.append(
                f"{name}: not read as {section.format}: {listed([path.name for path in others])}."
            )
        for path in sorted(
            set(paths) - set(others), key=lambda path: (not File.at(path).matches(describing), path)
        ):
            try:
                with unpacked(path, patterns) as files:
                    for file in sorted(files, key=lambda file: not file.matches(describing)):
                        site = self._site_of(file, role, is_alone=len(paths) == len(files) == 1)
                        frames += self._read_file(name, file, section, role, site)
            except InputError as error:
                raise InputError(
                    f"{path}: {error}.{_how_to_set(role) * ('`' in str(error) or ' = ' in str(error))}"
                ) from None
        if not frames:
            raise InputError(f"{location}: it holds no values.")
        return self._checked(name, split_series(pl.concat(frames)), QualityReview(section, role))

    def _site_of(self, file: File, role: str, is_alone: bool) -> str:
        """The station of a file that names none."""
        if role == "models" and len(self.sites) == 1:
            return self.sites["site"][0]
        return ONE_STATION if is_alone else Path(file.name).stem

    def _read_file(self, name: str, file: File, section: Series, role: str, site: str) -> list[pl.DataFrame]:
        context = _Context(section, self.sites, role, assumed=self.assumed[name])
        try:
            delivery = reader_for(section.format).read(file, context)
            frames = [as_configured(as_delivered(rows), section, role) for rows in delivery.frames()]
        except InputError as error:
            for key, value in _answers(str(error), site).items():
                if not getattr(section, key):
                    self.assumed[name].update([_ASSUMED[key]] if key in _ASSUMED else [])
                    return self._read_file(name, file, section.model_copy(update={key: value}), role, site)
            raise
        self.notes += (f"{name}: {note}." for note in delivery.notes)
        self.notes += (f"{name}: {site} is {why}." for site, why in delivery.left_out.items())
        if role == "observations":
            named = [pl.DataFrame({"site": rows["site"].unique().cast(pl.String)}) for rows in frames]
            known = pl.concat([self.sites, *map(SITES.conform, [delivery.sites, *named])])
            self.sites = known.group_by("site").agg(pl.all().drop_nulls().first()).sort("site")
        return frames

    def _checked(self, name: str, series: SeriesByKey, review: QualityReview) -> Dataset:
        dataset, flags = Dataset(name, {}), dict[str, Counter[int]]()
        by_site: dict[str, SeriesByKey] = {}
        out_of_range = flag_code("range")
        for key, its in series.items():
            is_repeat = np.append(False, np.diff(its.time) == 0)
            if (clash := is_repeat & (np.abs(its.value - np.roll(its.value, 1)) > 0)).any():
                time = np.datetime64(int(its.time[clash.argmax()]) // 10**6, "s")
                raise InputError(f"{name}: {key.site} has two values of {key.variable} at {time}Z.")
            by_site.setdefault(key.site, {})[key] = its.take(~is_repeat)
        for site, stated in sorted(by_site.items()):
            given = {
                key: kept for key, its in stated.items() if (kept := its.take(~np.isnan(its.value))).size
            }
            extents = {
                key: Extent(its.size, int(its.time[0]), int(its.time[-1])) for key, its in given.items()
            }
            for key, its in review.apply(given, extents).items() if given else ():
                if key.sensor is None and its.size:
                    values, ends = np.where(its.flag == 0, its.value, np.nan), its.time // 10**6
                    dataset.variables.setdefault(key.variable, []).append(
                        Block([site], ends, its.interval, values[None])
                    )
                    middles = (ends - its.interval // 2)[its.flag == out_of_range]
                    dataset.impossible.setdefault(key.variable, {})[site] = middles
                    flags.setdefault(key.variable, Counter()).update(its.flag[its.flag != 0].tolist())
        for key, its in series.items():
            dataset.stated_ends[key.variable] = max(
                dataset.stated_ends.get(key.variable, 0), int(its.time[-1]) // 10**6
            )
        for variable, counts in flags.items():
            if counts and review.role == "observations":
                labels = flag_labels(np.array(list(counts)))
                why = ", ".join(f"{n:,} {label}" for label, n in zip(labels, counts.values(), strict=True))
                self.flagged.append(
                    (variable, f"{count(counts.total(), 'value')} of {variable} left out ({why}).")
                )
        return dataset


def _answers(refusal: str, site: str) -> dict[str, Any]:
    """The keys that a reader's refusal asks for, with the values that serve where no project gives them."""
    answers: dict[str, Any] = {
        key: value for key, value in (("stamp", "start"), ("clock", "utc")) if f"{key} = " in refusal
    }
    if "`site`" in refusal and "columns = { site" not in refusal:
        answers["site"] = site
    if listing := re.search(r"none of its variables \((.*?)\)", refusal):
        held = listing[1].split(", ")
        names = {variable: its[0] for variable, its in names_of("alma").items() if "soil" not in variable}
        if columns := {variable: name for variable, name in names.items() if name in held}:
            answers["columns"] = columns
    return answers


def _files_at(location: str) -> list[Path]:
    path = Path(location).expanduser()
    found = path.rglob("*") if path.is_dir() else [path] if path.exists() else map(Path, glob.glob(str(path)))  # noqa: PTH207
    if not (files := sorted(file for file in found if file.is_file() and not is_litter(file.name))):
        raise InputError(f"{location}: no such file.")
    usual = Counter(file.suffix for file in files).most_common(1)[0][0]
    return sorted(files, key=lambda file: file.suffix != usual)


def _section(keys: Keys) -> Series:
    try:
        return Series.model_validate(keys)
    except ValidationError as error:
        fault = error.errors()[0]
        where, cause = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
        raise UsageError(f"{where}: {cause}" if where else cause) from None


def _how_to_set(role: str) -> str:
    option = "--observed" if role == "observations" else "--model"
    return f" (Without a project, a key is given as in {option} columns.latent_heat=Qle.)"
