"""One writer at a time on S3, also when a holder is frozen until its lease has lapsed."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import polars as pl
import pytest

from landaudit.warehouse import Warehouse, lease
from landaudit.warehouse import writer as writer_module
from landaudit.warehouse.errors import LandauditError
from landaudit.warehouse.tables.inputs import SITES
from landaudit.warehouse.writer import Writer, open_writer

pytestmark = pytest.mark.parametrize("project", ["s3"], indirect=True)


def sites(*names):
    return pl.DataFrame({"site": names})


def stored(project):
    return Warehouse(project.folder).sql("select site from sites order by 1")["site"].to_list()


@pytest.fixture
def rivals(project, monkeypatch):
    """A writer that has lost its lease, with a row of its own uncommitted, and the writer that took it."""
    with ExitStack() as stack:
        old = stack.enter_context(open_writer(project))
        old.append(SITES, sites("before"))
        old.commit()
        old.append(SITES, sites("old"))
        with monkeypatch.context() as patch:
            patch.setattr(lease, "LEASE_SECONDS", -1)
            patch.setattr(lease.Lease, "_keep", lambda *_: None)
            new = stack.enter_context(open_writer(project))
        yield old, new


ACTS = {
    "append": lambda writer: writer.append(SITES, sites("late")),
    "overwrite": lambda writer: writer.replace(SITES, sites("late")),
    "delete": lambda writer: writer.replace(SITES, where="site = 'before'"),
    "commit": Writer.commit,
    "tidy": Writer.tidy,
}


def test_a_writer_that_lost_its_lease_is_stopped(project, rivals):
    old, new = rivals
    new.root.put(".scratch/x", b"1")
    for act in (*ACTS.values(), lambda writer: writer.root.delete_folder(".scratch")):
        with pytest.raises(lease.LostLock, match="another has taken over"):
            act(old)
    new.commit()
    assert (stored(project), new.root.get(".scratch/x")) == (["before"], b"1")


@pytest.mark.parametrize("act", ACTS.values(), ids=ACTS)
@pytest.mark.parametrize("step", range(3), ids=["append", "delete", "compact"])
def test_a_last_act_in_the_midst_of_the_new_holders_work_does_no_harm(
    project, rivals, monkeypatch, act, step
):
    old, new = rivals
    old.root.confirm_lock = lambda: None  # it was frozen just after it had looked
    monkeypatch.setattr(writer_module, "_FILES_PER_PARTITION", 1)

    def open_and_be_overtaken(table):
        del new._open
        delta = new._open(table)
        with suppress(LandauditError):
            act(old)
        return delta

    new.append(SITES, sites("new 1", "gone"))
    work = [
        lambda: new.append(SITES, sites("new 2")),
        lambda: new.replace(SITES, where="site = 'gone'"),
        lambda: new._compact(SITES),
    ]
    for number, action in enumerate(work):
        if number == step:
            new._open = open_and_be_overtaken
        action()
        assert stored(project) == ["before"]
    new.commit()
    assert stored(project) == ["before", "new 1", "new 2"]


def test_a_writer_that_lost_its_lease_does_not_release_the_new_one(project, monkeypatch):
    with ExitStack() as outer:
        with open_writer(project), monkeypatch.context() as patch:
            patch.setattr(lease, "LEASE_SECONDS", -1)
            patch.setattr(lease.Lease, "_keep", lambda *_: None)
            outer.enter_context(open_writer(project))
        with pytest.raises(LandauditError, match="Another run"), open_writer(project):
            pass


def test_a_live_writer_keeps_its_lease(project, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 3)
    with open_writer(project), pytest.raises(LandauditError, match="Another run"), open_writer(project, 5):
        pass


def test_writers_that_start_together_take_turns(project, monkeypatch):
    monkeypatch.setattr(lease, "_POLL_SECONDS", 0.01)

    def count(_):
        with open_writer(project, wait_seconds=120) as writer:
            seen = writer.sql("from sites").height
            time.sleep(0.05)
            writer.append(SITES, sites(str(seen)))
            writer.commit()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(count, range(6)))
    assert stored(project) == list("012345")
