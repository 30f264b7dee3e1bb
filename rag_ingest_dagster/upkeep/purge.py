"""Finishes the erasures that have begun: in the indexes, the lake, the embedded stream, the caches and all files."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from rag_ingest_dagster.capture.originals import delete_kept
from rag_ingest_dagster.capture.pairing import changing_segments
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.capture.understanding import understand
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.events import Disposition, Event, RawEvent
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.work import FOLD, GRAPH, HINT
from rag_ingest_dagster.engine.leases import RUN
from rag_ingest_dagster.indexing.generations.swap import drop_unknown_collections
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.searching.feedback import remove_erased_thumbs
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.stores.graph.protocol import GraphStore
from rag_ingest_dagster.stores.lake import Lake, erasure_path, is_draft, partition_of
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.documents import as_record, serving, with_id
from rag_ingest_dagster.stores.ledger.facts import Fact
from rag_ingest_dagster.stores.objects import ObjectStore
from rag_ingest_dagster.stores.vectors.protocol import VectorStore
from rag_ingest_dagster.upkeep.authors import REDACTED, rewrite_authors
from rag_ingest_dagster.upkeep.pruning import prune_scratch, prune_texts, prune_vectors, scrub_stores
from rag_ingest_dagster.upkeep.stream_copies import StreamCopies

UNFINISHED_ERASURE = Fact[bool]("unfinished_erasure", False)
_Divided = tuple[list[RawEvent], list[RawEvent]]
"""A segment's events that are still just as they arrived, and the others."""


class Part(NamedTuple):
    """Spares reading the whole lake, unless the lake tells of another erasure than these."""

    receipts: set[int]
    records: set[str]


def finish_erasure(services: Services, part: Part | None = None) -> None:
    ledger = services.ledger
    with ledger.lock(LockName.ERASE):
        started = now()
        # First out of the indexes, since the rest may have to wait for a run that reads a long file.
        after = ""
        while rows := ledger.erasures.unfinished(limit=1000, after=after):
            _remove_from_stores(ledger, services.vectors, services.graph, [as_record(row).key for row in rows])
            after = rows[-1].id
        _wait_for_runs(ledger, started)
        copies = StreamCopies(services)
        is_partial = _purge_events(services, part, copies)
        rewrite_authors(ledger, services.vectors, services.graph)
        while rows := ledger.erasures.unfinished(limit=1000):
            keys = [as_record(row).key for row in rows]
            with ledger.lock(LockName.VECTORS), ledger.lock(LockName.GRAPH):
                _remove_from_stores(ledger, services.vectors, services.graph, keys)
                _delete_files(services.lake, services.buckets.default, keys)
                with ledger.write():
                    ledger.work.mark_each(FOLD, ledger.erasures.finish([key.id for key in keys]))
        ledger.channels.forget_erased()
        remove_erased_thumbs(ledger, services.lake)
        drop_unknown_collections(services.ledger, services.vectors)
        prune_texts(ledger, services.lake, drafts=True)
        prune_vectors(ledger, now())
        prune_scratch(services.settings, started)
        if not is_partial:
            copies.erase_outcomes()
        scrub_stores(ledger, services.vectors, services.graph)
        with ledger.lock(LockName.CAPTURE):
            # Another erasure may have begun since; it has its own turn at this lock.
            if max(services.lake.paths("erasures"), default="") < erasure_path(started):
                ledger.facts.set(UNFINISHED_ERASURE, False)


def _purge_events(stores: CaptureStores, part: Part | None, copies: StreamCopies) -> bool:
    """From the lake and the embedded stream. Says whether reading the part was enough."""
    journal, paths = stores.ledger.journal, list(stores.lake.paths("segments"))
    if not (part and part.records.issuperset(stores.lake.paths("erasures"))):
        copies.erase_all_but({each for path in paths for each in copies.sequences_of(_purge_segment(stores, path)[0])})
        return False
    holding = {segment.path for segment in journal.segments_holding(part.receipts)}
    known = {segment.path for segment in journal.all_segments()}
    for path in paths:
        if path in holding or path not in known:
            copies.erase(copies.sequences_of(_purge_segment(stores, path)[1]))
    return True


def _wait_for_runs(ledger: Ledger, started_before: int) -> None:
    """A run that read the text before the erasure could still put it in a cache."""
    leases = ledger.leases
    while any(lease.purpose == RUN and lease.started_at < started_before for lease in leases.all()):
        time.sleep(0.2)
        leases.reap()


def _purge_segment(stores: CaptureStores, path: str) -> _Divided:
    ledger, lake = stores.ledger, stores.lake
    with ledger.lock(LockName.CAPTURE):
        if is_draft(path) or not lake.has(path):
            lake.delete(path)
            return [], []
        raws = lake.read_segment(path)[1]
        kept = {event.raw.receipt: event for event in understand(stores, raws, Limits())}
        stays = [raw for raw in raws if raw.receipt in kept]
        redacted = {raw.receipt: kept[raw.receipt] for raw in stays if kept[raw.receipt].raw.body != raw.body}
        # Only an event that we have written again has a digest.
        whole = {receipt: event.raw for receipt, event in kept.items() if not event.raw.digest}
        divided = list(whole.values()), [raw for raw in raws if raw.receipt not in whole]
        if len(kept) == len(raws) and not redacted:
            return divided
        stays = [redacted[raw.receipt].raw if raw.receipt in redacted else raw for raw in stays]
        new = lake.write_segment(partition_of(path), stays) if stays else None
        with changing_segments(ledger, lake, new, [path]):
            if ledger.journal.segment(path):
                gone = [raw.receipt for raw in raws if raw.receipt not in kept]
                ledger.journal.forget(gone)
                _revise(ledger, list(redacted.values()))
                ledger.journal.replace_segments([path], new)
                for batch in batched(gone):
                    ledger.work.drop(HINT, [str(receipt) for receipt in batch])
    return divided


def _revise(ledger: Ledger, redacted: Sequence[Event]) -> None:
    ledger.journal.forget_users(event.raw.receipt for event in redacted if not event.user_id)
    dispositions = ledger.journal.dispositions(event.raw.receipt for event in redacted)
    stating = (event for event in redacted if dispositions.get(event.raw.receipt) == Disposition.VERSION)
    if versions := [version for event in stating for version in event.versions]:
        ledger.versions.revise(versions)
        # A mapping may have put the user's id in any field.
        ledger.work.mark_each(FOLD, {each.key.id for each in versions if each.mapping is not None})
        ledger.facts.set(REDACTED, sorted({*ledger.facts.get(REDACTED), *(each.key.id for each in versions)}))


def _remove_from_stores(ledger: Ledger, vectors: VectorStore, graph: GraphStore, keys: Sequence[DocumentKey]) -> None:
    """What a newer event has brought back meanwhile is marked to be written again."""
    ids = [key.id for key in keys]
    with ledger.lock(LockName.VECTORS), ledger.lock(LockName.GRAPH):
        generations = ledger.generations.all()
        for generation in generations:
            if vectors.exists(generation):
                vectors.trim(generation, dict.fromkeys(keys, 0))
                vectors.finish(generation)
        graph.write([], keys)
        for target in (GRAPH, *(generation.name for generation in generations)):
            ledger.work.mark(target, with_id(ids) & serving())


def _delete_files(lake: Lake, bucket: ObjectStore, keys: Sequence[DocumentKey]) -> None:
    """What was read from them, and our copies."""
    for key in (each for each in keys if each.kind == "media"):
        for path in list(lake.paths(f"readings/{key.id}")):
            lake.delete(path)
        delete_kept(bucket, key.id)
