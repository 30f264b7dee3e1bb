"""Removes a team, a user, a channel, a document or what is old from everything that we keep."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from rag_ingest_dagster.capture.defaults import forget_kept_open
from rag_ingest_dagster.capture.originals import is_ours
from rag_ingest_dagster.domain.clock import FOREVER, now, to_iso
from rag_ingest_dagster.domain.erasure import (
    Marker,
    channel_subject,
    document_subject,
    event_subject,
    member_subject,
    object_subject,
    restriction_subject,
    scope_subject,
    spared_subject,
    team_subject,
    user_subject,
)
from rag_ingest_dagster.domain.errors import IngestError, SetupError, TerminalError, TransientError
from rag_ingest_dagster.domain.events import content_digest
from rag_ingest_dagster.domain.fold import as_stated
from rag_ingest_dagster.domain.ids import sha256
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, PUBLIC, narrower
from rag_ingest_dagster.domain.work import FOLD, GRAPH
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.stores.buckets import Buckets
from rag_ingest_dagster.stores.lake import Lake, erasure_path, reading_path
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.access_log import PYTHON
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.users import Users
from rag_ingest_dagster.upkeep.backup import reach_backups
from rag_ingest_dagster.upkeep.purge import UNFINISHED_ERASURE, Part, finish_erasure
from rag_ingest_dagster.upkeep.selection import Choice, Selection, choose, for_each_id, for_each_part
from rag_ingest_dagster.upkeep.strays import stray_markers
from rag_ingest_dagster.upkeep.stream_copies import StreamCopies


@dataclass
class _Begun:
    documents: int
    """How many were listed."""
    ids: set[str]
    """Of every document that loses an event."""
    refusals: list[str]
    record: str
    """The path of its markers in the lake."""


def erase(services: Services, team_id: str, *, delete_objects: bool = False, actor: str = PYTHON, **only: Any) -> int:
    """Gives the number of documents erased. `only` has the other fields of a `Selection`.

    If it is interrupted, calling it again finishes the job.
    """
    ledger, selection = services.ledger, Selection(team_id, **only)
    with suppress(TransientError):
        # This captures what waits in the embedded stream, to be chosen from too. Taking away does not wait for NATS.
        StreamCopies(services)
    try:
        selections = for_each_id(ledger, services.lake, services.mappings, selection)
    except SetupError:
        # The user may be named only in events that could not be read.
        if not stray_markers(ledger, services.lake, services.mappings, selection, set(), 0):
            raise
        selections = for_each_part(ledger, selection)
    return sum(_erase(services, each, delete_objects, actor) for each in selections)


def _erase(services: Services, selection: Selection, delete_objects: bool, actor: str) -> int:
    ledger, lake = services.ledger, services.lake
    with ledger.lock(LockName.CAPTURE):
        choice = choose(ledger, selection)
        markers = stray_markers(ledger, lake, services.mappings, selection, choice.chosen, _this_moment(ledger))
        markers |= _selection_markers(ledger, selection, choice)

        def also(count: int) -> None:
            _erase_people(ledger, lake, selection, actor)
            ledger.access_log.add(actor, "erased", **_for_the_log(selection), documents=count)

        begun = _begin(ledger, lake, services.buckets, selection, choice.chosen, markers, also, delete_objects)
    finish_erasure(services)
    log("erased", documents=begun.documents)
    reach_backups(services, actor)
    if refusals := begun.refusals:
        remain = f"{len(refusals)} originals remain: {refusals[0]}"
        raise IngestError(f"{begun.documents} documents were erased, but {remain}")
    return begun.documents


def expire(services: Services, selections: Sequence[Selection]) -> int:
    """Erases by time, reading only the segments that hold something of it. The caller has set the markers of time."""
    ledger, count, receipts, records = services.ledger, 0, set[int](), set[str]()
    # Held throughout, so that no segment is merged between the choice and the purge.
    with ledger.lock(LockName.ERASE):
        with ledger.lock(LockName.CAPTURE):
            earlier, unfinished = set(services.lake.paths("erasures")), ledger.facts.get(UNFINISHED_ERASURE)
        for each in selections:
            assert each.before is not None
            with ledger.lock(LockName.CAPTURE):
                chosen = choose(ledger, each).chosen
                unused = ledger.journal.unused_before(each.team_id, each.before, each.channel_id, each.except_channels)
                if chosen or unused:
                    also = partial(_log_expiry, ledger, each)
                    begun = _begin(ledger, services.lake, services.buckets, each, chosen, {}, also)
                    receipts.update(unused, ledger.journal.receipts_about(begun.ids))
                    count, records = count + begun.documents, records | {begun.record}
                    for refusal in begun.refusals:
                        log("original_remains", logging.WARNING, reason=refusal)
        if records:
            finish_erasure(services, None if unfinished else Part(receipts, earlier | records))
    return count


def _log_expiry(ledger: Ledger, selection: Selection, count: int) -> None:
    ledger.access_log.add("housekeeping", "expired", **_for_the_log(selection), documents=count)


def _for_the_log(selection: Selection) -> dict[str, Any]:
    """A user or a document only by a hash, or the log would keep what was erased."""
    team_id, user_id, source_id = selection.team_id, selection.user_id, selection.source_id
    return {
        "team_id": team_id,
        "channel_id": selection.channel_id,
        "before": None if selection.before is None else to_iso(selection.before),
        "user_sha256": user_id and sha256(user_id),
        "source_sha256": source_id and sha256(source_id),
        "created_only": selection.created_only,
    }


def _selection_markers(ledger: Ledger, selection: Selection, choice: Choice) -> dict[str, Marker]:
    """They keep out, too, what has not been captured yet."""
    team_id, user_id, channel_id = selection.team_id, selection.user_id, selection.channel_id
    moment = Marker(_this_moment(ledger))
    markers = {spared_subject(name, user_id): moment for name in choice.spared if user_id}
    if selection.source_id is not None:
        return markers
    if selection.is_scoped:
        until = moment.until if selection.before is None else min(moment.until, selection.before - 1)
        markers[scope_subject(team_id, channel_id, user_id)] = Marker(until)
    else:
        markers[user_subject(team_id, user_id) if user_id else team_subject(team_id)] = moment
        markers |= _restriction_markers(ledger.users, team_id, user_id, moment.until)
    if selection.before is None and user_id and channel_id:
        markers[member_subject(team_id, channel_id, user_id)] = moment
    elif selection.before is None and not user_id:
        markers |= {channel_subject(team_id, channel_id): moment} if channel_id else {}
        for private in ledger.channels.private_ones(team_id, channel_id):
            markers[channel_subject(team_id, private)] = moment._replace(visibility=CHANNEL_MEMBERS)
    return markers


def _restriction_markers(users: Users, team_id: str, user_id: str | None, until: int) -> dict[str, Marker]:
    """Or an erased guest would read every open channel. `none` replaces what an earlier erasure kept."""
    return {
        restriction_subject(team_id, each): Marker(until, " ".join(sorted(users.restrictions(team_id, each))) or "none")
        for each in users.ids(team_id, user_id)
    }


def _erase_people(ledger: Ledger, lake: Lake, selection: Selection, actor: str) -> None:
    """An erasure by time leaves channels and members as they are."""
    team_id = selection.team_id
    if selection.before is not None or selection.source_id is not None:
        return
    if selection.user_id is None:
        forget_kept_open(lake, team_id, selection.channel_id)
        ledger.channels.erase(team_id, selection.channel_id)
        ledger.connections.erase(team_id, selection.channel_id, actor)
    else:
        ledger.channels.erase_member(team_id, selection.user_id, selection.channel_id)
    if selection.channel_id is None:
        ledger.users.erase(team_id, selection.user_id)
        ledger.tokens.erase_users(team_id, selection.user_id, actor)


def _begin(
    ledger: Ledger,
    lake: Lake,
    buckets: Buckets,
    selection: Selection,
    chosen: set[str],
    markers: dict[str, Marker],
    also: Callable[[int], None],
    delete_objects: bool = False,
) -> _Begun:
    """Under the capture's lock. `also` is given the number of documents, within the ledger's transaction."""
    whole_team = selection.is_whole_team
    objects = _objects_of(ledger, chosen)
    count = sum(record.listed for batch in batched(chosen) for record in ledger.documents.get(batch).values())
    # The scanned documents that gave way to these would otherwise take their place.
    shadows = {version.key.id for naming in objects.values() for version in naming} - chosen
    chosen |= shadows - {each.key.id for each in ledger.versions.of_documents(shadows) if each.object_id not in objects}
    refusals = _delete_objects(buckets, objects, originals_too=delete_objects)
    documents = _document_markers(ledger, chosen, whole_team)
    markers = markers | {subject: each.joined(markers.get(subject)) for subject, each in documents.items()}
    markers |= _object_markers(ledger, lake, buckets, objects)
    user_id = None if selection.is_scoped else selection.user_id
    for digest in ledger.erasures.ageless_events(selection.team_id, user_id, None if whole_team else list(chosen)):
        markers[event_subject(digest)] = markers[event_subject(content_digest(digest))] = Marker(FOREVER)
    lake.put(record := erasure_path(now()), markers)
    with ledger.write():
        ledger.facts.set(UNFINISHED_ERASURE, True)
        ledger.erasures.add(markers)
        ledger.erasures.begin(ledger.documents.ids_among(chosen), objects)
        for media in filter(None, (naming[0].media for naming in objects.values())):
            ledger.objects.note(media.disk, {media.key: None})
        ledger.work.mark_each(FOLD, shadows - chosen)
        # Marked as well, so that the sensors take the text out of the live stores should this process die.
        for target in (GRAPH, *(generation.name for generation in ledger.generations.all())):
            ledger.work.mark_each(target, chosen)
        also(count)
    return _Begun(count, chosen | shadows, refusals, record)


def _this_moment(ledger: Ledger) -> int:
    return max(now(), ledger.journal.last_receipt())


def _objects_of(ledger: Ledger, chosen: set[str]) -> dict[str, list[Version]]:
    """Every version that names each of their objects, leaving out objects that another document still claims."""
    versions = ledger.versions
    names = {version.object_id for batch in batched(chosen) for version in versions.of_documents(batch)}
    naming: dict[str, list[Version]] = defaultdict(list)
    for version in versions.of_objects(filter(None, names)):
        naming[str(version.object_id)].append(version)
    return {
        name: found for name, found in naming.items() if all(each.key.id in chosen for each in found if each.claims)
    }


def _document_markers(ledger: Ledger, chosen: set[str], whole_team: bool) -> dict[str, Marker]:
    until, markers = _this_moment(ledger), {}
    for batch in batched(chosen):
        records = ledger.documents.get(batch)
        for name, history in ledger.versions.histories(batch).items():
            labels = as_stated(history).labels
            # A later event need not name the channel that kept this label from others.
            named = narrower(labels.visibility, history.channel(labels.channel_id).stores(PUBLIC))
            visibility = narrower(named, (records[name].visibility if name in records else None) or PUBLIC)
            if visibility != PUBLIC or not whole_team:
                markers[document_subject(name)] = Marker(until, visibility if history.versions else None)
    return markers


def _delete_objects(buckets: Buckets, objects: dict[str, list[Version]], *, originals_too: bool) -> list[str]:
    """Gives the reason for each that could not be deleted."""
    refusals = []
    for naming in objects.values():
        media = naming[0].media
        assert media
        try:
            if originals_too or is_ours(buckets.default, naming):
                buckets.disk(media.disk).delete(media.key)
        except IngestError as error:
            refusals.append(str(error))
    return refusals


def _object_markers(
    ledger: Ledger, lake: Lake, buckets: Buckets, objects: dict[str, list[Version]]
) -> dict[str, Marker]:
    markers = dict.fromkeys(map(object_subject, objects), Marker(_this_moment(ledger)))
    for name, naming in objects.items():
        media = naming[0].media
        assert media
        try:
            info = buckets.disk(media.disk).head(media.key)
            etags = [info.etag] if info else []
        except TerminalError:
            etags = [version.etag for version in naming if version.etag]
        # By their checksums `sync` knows the bytes, when it has only another copy of them.
        readings = filter(None, (lake.get(reading_path(each.key.id, each.digest)) for each in naming))
        etags += [reading["checksum"] for reading in readings if reading["checksum"]]
        etags += [each.copy_of for each in naming if each.copy_of]
        markers |= {object_subject(name, etag): Marker(FOREVER) for etag in etags}
    return markers
