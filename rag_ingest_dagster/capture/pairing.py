"""Keeps the ledger and the lake's catalogue in step, so that either shows when the other has lost something."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from rag_ingest_dagster.stores.lake import Lake, Segment, is_segment
from rag_ingest_dagster.stores.ledger import REBUILDING, Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact

POSITION = Fact[int]("lake_position", 0)
RESTORING = Fact[list[str | int] | None]("restoring")
"""The fact that a backup is only partly copied into the lake."""


@contextmanager
def changing_segments(
    ledger: Ledger, lake: Lake, new: Segment | None, replaced: Sequence[str] = (), teams: Collection[str] | None = None
) -> Iterator[None]:
    """Gives the transaction that tells the ledger; then lists `new`, and deletes `replaced`. Under the capture's lock.

    The ledger commits first. So no crash leaves it behind the catalogue, and one that is behind is an older copy.
    """
    with ledger.write(teams):
        yield
        ledger.facts.put(POSITION, position := ledger.facts.get(POSITION) + 1)
    changes = {**dict.fromkeys(replaced), **({new.path: new.checksum} if new else {})}
    if lake.catalogue.record(changes, position) >= position:
        ledger.facts.set(REBUILDING, True)
    for path in replaced:
        lake.objects.delete(path)


def follow_lake(ledger: Ledger, lake: Lake) -> None:
    """Notices a ledger that was put back from an older copy. Its tokens are put right at once."""
    if lake.catalogue.position > ledger.facts.get(POSITION):
        ledger.facts.set(REBUILDING, True)
    if ledger.access_log.is_behind():
        ledger.tokens.read_lake()


def list_files(lake: Lake, ledger: Ledger) -> None:
    """Makes the catalogue anew. The segments are those that the ledger knows, so that a lost one is not forgotten."""
    segments = {segment.path: segment.checksum for segment in ledger.journal.all_segments()}
    with lake.catalogue.lock():
        others = {path: "" for path in lake.listable() if not is_segment(path)}
        lake.catalogue.reset(others | segments, ledger.facts.get(POSITION))
