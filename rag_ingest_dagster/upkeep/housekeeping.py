"""Applies the retention rules, removes deleted text, and keeps the lake, the ledger and the log small."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from rag_ingest_dagster.capture.pairing import changing_segments
from rag_ingest_dagster.capture.register import partition_with_room
from rag_ingest_dagster.capture.segments import SEGMENT_BYTES
from rag_ingest_dagster.domain.clock import DAY, now
from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.domain.events import LANES
from rag_ingest_dagster.engine.tracking import failure_of
from rag_ingest_dagster.indexing.generations.swap import drop_unknown_collections
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.settings import MIB, Settings
from rag_ingest_dagster.stores.lake import Lake, Segment
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact
from rag_ingest_dagster.upkeep.backup import reach_backups
from rag_ingest_dagster.upkeep.deleted_text import remove_deleted_text
from rag_ingest_dagster.upkeep.pruning import prune_scratch, prune_texts, prune_vectors
from rag_ingest_dagster.upkeep.purge import UNFINISHED_ERASURE, finish_erasure
from rag_ingest_dagster.upkeep.rebuild import adopt_segments
from rag_ingest_dagster.upkeep.remapping import take_up
from rag_ingest_dagster.upkeep.retention import apply_rules

_LOG_BYTES = 50 * MIB
# Capture waits while a group is merged, so a group stays quick to read.
_GROUP_SEGMENTS = 500
_GROUP_EVENTS = 10_000


class Kept(NamedTuple):
    """How housekeeping last went."""

    done_at: int = 0
    tried_at: int = 0
    failure: str | None = None
    awaited_since: int = 0
    """When it was first seen never to have been tried."""


HOUSEKEEPING = Fact[Kept]("housekeeping", (), lambda stored: Kept(*stored))


def await_housekeeping(ledger: Ledger) -> None:
    """Starts the clock in an installation that has had none, so that it shows if none ever comes."""
    if ledger.facts.get(HOUSEKEEPING) == Kept():
        ledger.facts.put(HOUSEKEEPING, Kept(awaited_since=now()))


def keep_house(services: Services) -> Counter[str]:
    facts = services.ledger.facts
    try:
        counts = _do_the_chores(services)
    except Exception as error:
        with suppress(IngestError):
            facts.put(HOUSEKEEPING, facts.get(HOUSEKEEPING)._replace(tried_at=now(), failure=failure_of(error)))
        raise
    facts.put(HOUSEKEEPING, Kept(now(), now()))
    return counts


def _do_the_chores(services: Services) -> Counter[str]:
    ledger, settings = services.ledger, services.settings
    counts = Counter(segments_adopted=adopt_segments(services))
    if ledger.facts.get(UNFINISHED_ERASURE):
        finish_erasure(services)
    take_up(services)
    counts["documents_expired"] = apply_rules(services)
    counts["segments_compacted"] = compact(ledger, services.lake, settings)
    if settings.keep_deleted_days != "off":
        counts["events_emptied"] = remove_deleted_text(services, settings.keep_deleted_days)
    services.lake.catalogue.fold()
    counts["vectors_pruned"] = prune_vectors(ledger, now() - int(settings.cache_days * DAY))
    counts["texts_pruned"] = prune_texts(ledger, services.lake)
    counts["collections_dropped"] = drop_unknown_collections(services.ledger, services.vectors)
    reach_backups(services, "housekeeping")
    # As long as the embedded stream would have kept them, had NATS been there to take them.
    counts["outcomes_pruned"] = ledger.outbox.prune(now() - 7 * DAY)
    prune_scratch(settings, now() - 7 * DAY)
    ledger.activity.prune(now() - 30 * DAY)
    if (log_file := settings.log_file) and log_file.exists() and log_file.stat().st_size > _LOG_BYTES:
        log_file.replace(log_file.with_suffix(".1.jsonl"))
    return counts


def compact(ledger: Ledger, lake: Lake, settings: Settings) -> int:
    """Merges the small segments of closed partitions, and gives the number merged."""
    merged = 0
    still_open = {partition_with_room(ledger, settings, lane, now())[0] for lane in LANES}
    for partition in set(ledger.journal.partitions()) - still_open:
        for group in _groups(ledger.journal.segments(partition)):
            # An erasure would miss a merged segment that appeared after it had listed the lake.
            with ledger.lock(LockName.ERASE), ledger.lock(LockName.CAPTURE):
                if len(group) < 2 or not all(ledger.journal.segment(segment.path) for segment in group):
                    continue
                raws = {raw.receipt: raw for each in group for raw in lake.read_segment(each.path, each.checksum)[1]}
                whole = lake.write_segment(partition, [raws[receipt] for receipt in sorted(raws)])
                with changing_segments(ledger, lake, whole, paths := [segment.path for segment in group]):
                    ledger.journal.replace_segments(paths, whole)
            merged += len(group)
    return merged


def _groups(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    group: list[Segment] = []
    for segment in segments:
        larger = [*group, segment]
        too_large = (
            sum(each.size for each in larger) > SEGMENT_BYTES or sum(each.events for each in larger) > _GROUP_EVENTS
        )
        if too_large or len(larger) > _GROUP_SEGMENTS:
            yield group
            group = []
        group.append(segment)
    yield group
