"""Ingest's Prefect tasks. They read and stage, and the flow stores what they have staged.

They are not retried, since each carries on from the one before. A file that met a passing fault is read again
by the next run, and services repeat their own requests.
"""

from ..runtime import task
from . import arrivals, parameter_sets, site_table
from .from_files import FileIntake
from .from_service import ServiceIntake
from .intake import Intake

take_in_sites = task(site_table.take_in_sites, name="read the sites table", retries=0)
read_parameter_set = task(parameter_sets.read_parameter_set, name="read a parameter set", retries=0)
list_dataset = task(arrivals.list_dataset, name="find a dataset's files")


@task(name="read and stage files", retries=0)
def stage_files(intake: Intake, listing: arrivals.Listing) -> None:
    FileIntake(intake, listing).stage()


@task(name="fetch and stage replies", retries=0)
def stage_replies(service: ServiceIntake) -> bool:
    """Whether the service has more to give."""
    return service.stage_batch()
