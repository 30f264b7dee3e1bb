"""Removes a team, a user or a document from everything that we keep."""

import time
from collections import defaultdict
from collections.abc import Sequence

from rag_ingest_dagster.domain.clock import FOREVER, now
from rag_ingest_dagster.domain.erasure import (
    Marker,
    document_subject,
    event_subject,
    object_subject,
    team_subject,
    user_subject,
)
from rag_ingest_dagster.domain.errors import IngestError, TerminalError
from rag_ingest_dagster.domain.fold import resolve
from rag_ingest_dagster.domain.ids import KINDS, DocumentKey
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.visibility import PUBLIC, narrower
from rag_ingest_dagster.domain.work import FOLD, GRAPH, HINT
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.pipeline.batch import RUN
from rag_ingest_dagster.pipeline.capture import CAPTURE_LOCK, understand
from rag_ingest_dagster.pipeline.generations import VECTORS_LOCK
from rag_ingest_dagster.pipeline.index import GRAPH_LOCK
from rag_ingest_dagster.pipeline.pruning import prune_scratch, prune_texts, prune_vectors
from rag_ingest_dagster.pipeline.reindex import drop_unknown_collections
from rag_ingest_dagster.pipeline.services import Services
from rag_ingest_dagster.pipeline.uploads import is_upload
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.stores.lake import erasure_path, is_draft, partition_of
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.documents import as_record, of_team

ERASE_LOCK = "erase"
UNFINISHED_ERASURE = "unfinished_erasure"


def erase(
    services: Services,
    team_id: str,
    *,
    user_id: str | None = None,
    source_id: str | None = None,
    delete_objects: bool = False,
) -> int:
    """Gives the number of documents erased. If it is interrupted, calling it again finishes the job."""
    ledger = services.ledger
    with ledger.lock(CAPTURE_LOCK):
        if source_id is not None:
            chosen = {DocumentKey(team_id, kind, source_id).id for kind in KINDS}
        else:
            chosen = set(
                ledger.erasures.authored_by(team_id, user_id) if user_id else ledger.documents.ids(of_team(team_id))
            )
        chosen |= {version.key.id for version in ledger.versions.attached_to(chosen)}
        objects = _objects_of(services, chosen)
        count = sum(record.listed for batch in batched(chosen) for record in ledger.documents.get(batch).values())
        # The scanned documents that gave way to these would otherwise take their place.
        shadows = {version.key.id for naming in objects.values() for version in naming} - chosen
        chosen |= shadows - {
            each.key.id for each in ledger.versions.of_documents(shadows) if each.object_id not in objects
        }
        whole_team = user_id is None and source_id is None
        refusals = _delete_objects(services, objects, originals_too=delete_objects)
        markers = _document_markers(services, chosen, whole_team) | _object_markers(services, objects)
        for digest in ledger.erasures.ageless_events(team_id, user_id, None if whole_team else list(chosen)):
            markers[event_subject(digest)] = Marker(FOREVER)
        if source_id is None:
            markers[user_subject(team_id, user_id) if user_id else team_subject(team_id)] = Marker(
                _this_moment(services)
            )
        services.lake.put(erasure_path(now()), markers)
        with ledger.write():
            ledger.facts.set(UNFINISHED_ERASURE, True)
            ledger.erasures.add(markers)
            ledger.erasures.begin(ledger.documents.ids_among(chosen), objects)
            for first, *_ in objects.values():
                assert first.media
                ledger.objects.note(first.media.disk, {first.media.key: None})
            ledger.work.mark_each(FOLD, shadows - chosen)
            # Marked as well, so that the sensors take the text out of the live stores should this process die.
            for target in (GRAPH, *(generation.name for generation in ledger.generations.all())):
                ledger.work.mark_each(target, chosen)
    finish_erasure(services)
    log("erased", documents=count)
    if refusals:
        raise IngestError(f"{count} documents were erased, but {len(refusals)} originals remain: {refusals[0]}")
    return count


def _this_moment(services: Services) -> int:
    return max(now(), services.ledger.journal.last_receipt())


def _objects_of(services: Services, chosen: set[str]) -> dict[str, list[Version]]:
    """Every version that names each of their objects, leaving out objects that another document still claims."""
    versions = services.ledger.versions
    names = {version.object_id for batch in batched(chosen) for version in versions.of_documents(batch)}
    naming: dict[str, list[Version]] = defaultdict(list)
    for version in versions.of_objects(filter(None, names)):
        naming[str(version.object_id)].append(version)
    return {
        name: found for name, found in naming.items() if all(each.key.id in chosen for each in found if each.claims)
    }


def _document_markers(services: Services, chosen: set[str], whole_team: bool) -> dict[str, Marker]:
    until, markers = _this_moment(services), {}
    for batch in batched(chosen):
        records = services.ledger.documents.get(batch)
        for name, history in services.ledger.versions.histories(batch).items():
            named = resolve(history, lambda *_: True, services.settings.bucket_visibility).labels.visibility
            visibility = narrower(named, (records[name].visibility if name in records else None) or PUBLIC)
            if visibility != PUBLIC or not whole_team:
                markers[document_subject(name)] = Marker(until, visibility if history.versions else None)
    return markers


def _delete_objects(services: Services, objects: dict[str, list[Version]], *, originals_too: bool) -> list[str]:
    """Gives the reason for each that could not be deleted."""
    refusals = []
    for first, *_ in objects.values():
        assert first.media
        try:
            if originals_too or is_upload(first.media):
                services.buckets.disk(first.media.disk).delete(first.media.key)
        except IngestError as error:
            refusals.append(str(error))
    return refusals


def _object_markers(services: Services, objects: dict[str, list[Version]]) -> dict[str, Marker]:
    markers = {object_subject(name): Marker(_this_moment(services)) for name in objects}
    for name, naming in objects.items():
        media = naming[0].media
        assert media
        try:
            info = services.buckets.disk(media.disk).head(media.key)
            etags = [info.etag] if info else []
        except TerminalError:
            etags = [version.etag for version in naming if version.etag]
        markers |= {object_subject(name, etag): Marker(FOREVER) for etag in etags}
    return markers


def finish_erasure(services: Services) -> None:
    ledger = services.ledger
    with ledger.lock(ERASE_LOCK):
        started = now()
        _wait_for_runs(services, started)
        for path in list(services.lake.paths("segments")):
            _purge_segment(services, path)
        while rows := ledger.erasures.unfinished(limit=1000):
            _remove_from_stores(services, [as_record(row).key for row in rows])
        drop_unknown_collections(services)
        prune_texts(services, drafts=True)
        prune_vectors(services, now())
        prune_scratch(services, started)
        ledger.scrub()
        with ledger.lock(CAPTURE_LOCK):
            # Another erasure may have begun since; it has its own turn at this lock.
            if max(services.lake.paths("erasures"), default="") < erasure_path(started):
                ledger.facts.set(UNFINISHED_ERASURE, False)


def _wait_for_runs(services: Services, started_before: int) -> None:
    """A run that read the text before the erasure could still put it in a cache."""
    leases = services.ledger.leases
    while any(lease.purpose == RUN and lease.started_at < started_before for lease in leases.all()):
        time.sleep(0.2)
        leases.reap()


def _purge_segment(services: Services, path: str) -> None:
    ledger, lake = services.ledger, services.lake
    with ledger.lock(CAPTURE_LOCK):
        if is_draft(path) or not lake.has(path):
            lake.delete(path)
            return
        raws = lake.read_segment(path)[1]
        kept = {event.raw.receipt for event in understand(services, raws, Limits())}
        if len(kept) == len(raws):
            return
        new = lake.write_segment(partition_of(path), [raw for raw in raws if raw.receipt in kept]) if kept else None
        if ledger.journal.segment(path):
            gone = [raw.receipt for raw in raws if raw.receipt not in kept]
            with ledger.write():
                ledger.journal.forget(gone)
                ledger.journal.replace_segments([path], new)
                for batch in batched(gone):
                    ledger.work.drop(HINT, [str(receipt) for receipt in batch])
        lake.delete(path)


def _remove_from_stores(services: Services, keys: Sequence[DocumentKey]) -> None:
    ledger, ids = services.ledger, [key.id for key in keys]
    with ledger.lock(VECTORS_LOCK), ledger.lock(GRAPH_LOCK):
        generations = ledger.generations.all()
        for generation in generations:
            if services.vectors.exists(generation):
                services.vectors.trim(generation, dict.fromkeys(keys, 0))
                services.vectors.finish(generation)
        services.graph.write([], keys)
        for key in keys:
            for path in list(services.lake.paths(f"readings/{key.id}")) if key.kind == "media" else ():
                services.lake.delete(path)
        with ledger.write():
            back = ledger.erasures.finish(ids)
            for target in (FOLD, GRAPH, *(generation.name for generation in generations)):
                ledger.work.mark_each(target, back)
