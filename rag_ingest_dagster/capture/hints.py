"""Follows `upload.complete` events and bucket notifications, which name no document until they are looked into."""

import asyncio
import inspect
import logging
from collections.abc import Sequence
from dataclasses import replace

from rag_ingest_dagster.capture.segments import originate
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.domain.errors import SetupError, TerminalError, TransientError
from rag_ingest_dagster.domain.events import Disposition, Event, Notification, Upload
from rag_ingest_dagster.domain.media import MediaRef, Resolver, collection_of, passed_over, scanned_key
from rag_ingest_dagster.domain.visibility import PUBLIC, clean_visibility, narrower
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.sources.own_events import OwnEvent, hint_followed, object_gone, object_seen, upload_resolved
from rag_ingest_dagster.stores.buckets import Buckets
from rag_ingest_dagster.stores.objects import UnreadableObjectError


def follow(stores: CaptureStores, hints: Sequence[Event], resolve: Resolver | None, lease: str) -> None:
    found: list[OwnEvent] = []
    for event in hints:
        try:
            if isinstance(event.hint, Upload):
                answers = _resolve(stores.buckets, resolve, event.hint, event.occurred_at)
                nothing = "the resolver gave no file for it"
            else:
                answers = _look(stores.buckets, event.hint) if event.hint else []
                nothing = "it names no file in a configured bucket"
            verdict, reason = (Disposition.FOLLOWED, None) if answers else (Disposition.IGNORED, nothing)
        except TerminalError as error:
            answers, verdict, reason = [], Disposition.DEAD_LETTER, str(error)
        found += [replace(answer, follows=event.digest) for answer in answers]
        found.append(hint_followed(event.digest, verdict, reason))
    originate(stores, found, lease)


def finding(buckets: Buckets, disk: str, key: str, visibility: str | None = None) -> OwnEvent:
    """What is under that key now."""
    try:
        info = buckets.disk(disk).head(key)
    except UnreadableObjectError as error:
        # It becomes a document that fails, as after a scan, and the notification's other objects go on.
        info = error.listed
    if not info:
        return object_gone(disk, key)
    return object_seen(disk, key, info.etag, info.size, visibility or buckets.scan_visibility or PUBLIC)


def _look(buckets: Buckets, notification: Notification) -> list[OwnEvent]:
    return [
        finding(buckets, disk, key)
        for bucket, name in notification.objects
        for disk in buckets.names
        if (key := buckets.disk(disk).key_of(bucket, name)) and not passed_over(key)
    ]


def _resolve(buckets: Buckets, resolve: Resolver | None, upload: Upload, time: int) -> list[OwnEvent]:
    if resolve:
        ref = _ask_resolver(resolve, upload)
    else:
        ref, stored = _stock_resolver(buckets, upload)
        if stored:
            visibility = narrower(upload.labels["visibility"] or PUBLIC, stored)
            upload = replace(upload, labels=upload.labels | {"visibility": visibility})
    return [replace(named, time=time)] if (named := upload_resolved(upload, ref)) else []


def _ask_resolver(resolve: Resolver, upload: Upload) -> object:

    try:
        ref = resolve(dict(upload.payload))
        return asyncio.run(asyncio.wait_for(ref, None)) if inspect.isawaitable(ref) else ref
    except (TerminalError, TransientError, SetupError):
        raise
    except Exception as error:
        log("resolver_failed", logging.ERROR, error=error)
        raise TerminalError(f"the resolver raised {type(error).__name__}; see the log, then retry") from error


def _stock_resolver(buckets: Buckets, upload: Upload) -> tuple[MediaRef, str | None]:
    """Labels come from the object's metadata, else the payload, else the folders in its key."""
    disk, key = str(upload.payload["disk"]), str(upload.payload["key"])
    if not (info := buckets.disk(disk).head(key)):
        raise TerminalError("the uploaded object is not in its bucket")
    given = {name: value for name, value in upload.payload.items() if type(value) in (str, int)}
    labels = {name.replace("-", "_"): str(value) for name, value in {**given, **info.metadata}.items()}
    scanned = scanned_key(key)
    team = labels.get("tenant_ref") or labels.get("team_id") or upload.team_id or scanned.team_id
    ref = MediaRef(
        id=str(upload.payload["id"]),
        disk=disk,
        key=key,
        content_type=labels.get("content_type") or info.content_type,
        owner_type=labels.get("owner_type"),
        owner_id=labels.get("owner_id"),
        collection=labels.get("collection") or (collection_of(scanned.source_id) if scanned.team_id == team else None),
        tenant_ref=team,
        size=info.size,
    )
    return ref, clean_visibility(info.metadata.get("visibility", "")) or None
