"""The `ingest` stage: take in what is new or revised."""

import polars as pl

from ..tasks.sources.base import Context, File, reader_for
from ..tasks.sources.table import read_sites
from ..warehouse.errors import InputError
from ..warehouse.series import store_series
from ..warehouse.tables.inputs import PARAMETERS, SITES
from ..warehouse.writer import matching
from .run import Run


def ingest(run: Run) -> None:
    project, writer = run.project, run.warehouse
    if project.sites:
        writer.replace(SITES, read_sites(File.at(project.folder / project.sites.path), project.sites))
    sites = writer.sql("from sites")
    for role in ("observations", "forcing", "parameters", "models", "satellite"):
        for name, section in getattr(project, role).items():
            if section.path is None:
                continue
            context = Context(section, sites, role, project.folder)
            path = project.folder / section.path
            for file in sorted(path.iterdir() if path.is_dir() else project.folder.glob(section.path)):
                try:
                    delivery = reader_for(section.format).read(File.at(file), context)
                except InputError as error:
                    run.fail(f"{file.name}: {error}")
                    continue
                if role == "parameters":
                    rows = delivery.parameters.with_columns(dataset=pl.lit(name))
                    writer.replace(PARAMETERS, rows, matching(dataset=name))
                else:
                    store_series(writer, name, delivery.series, file.name)
