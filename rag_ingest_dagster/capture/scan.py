"""Turns new, changed and vanished objects of the media bucket into events, a bounded part at a time."""

import logging
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from rag_ingest_dagster.capture.hints import finding
from rag_ingest_dagster.capture.segments import originate
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.media import DEFAULT_DISK, passed_over
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.sources.own_events import object_seen
from rag_ingest_dagster.stores.buckets import Buckets
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact
from rag_ingest_dagster.stores.objects import ObjectInfo

SCAN_OFF = "the scan is off, since nothing says who may see this bucket's files; set RAG_BUCKET_VISIBILITY"

_PAGE = 1000
_STATE = Fact[dict[str, Any]]("scan", {})
# Emptying a bucket of fewer objects than this is an everyday thing to do.
_MASS_DELETE_MINIMUM = 10
_S3_PAUSE_SECONDS = 60
# A large bucket is scanned less often, so that scanning takes no more than this share of the time.
_DUTY = 0.02


@dataclass
class Scan:
    counts: Counter[str] = field(default_factory=Counter)
    finished: bool = False
    notice: str | None = None


def is_mass_delete(missing: int, known: int) -> bool:
    return missing >= _MASS_DELETE_MINIMUM and missing * 2 > known


def scan_notice(ledger: Ledger, buckets: Buckets) -> str | None:
    if not buckets.scan_visibility:
        return SCAN_OFF
    if held := ledger.facts.get(_STATE).get("held"):
        return (
            f"{held} files, most of the bucket, are missing; if that is meant, run `rag-ingest scan --confirm-deletes`"
        )
    return None


def scan_bucket(
    stores: CaptureStores, seconds: float, *, when_due: bool = False, confirmed: bool = False, lease: str | None = None
) -> Scan:
    """Goes on from where the last call stopped. Without `when_due` it starts from the beginning, at once."""
    ledger, scan = stores.ledger, Scan()
    if not stores.buckets.scan_visibility:
        return Scan(notice=SCAN_OFF)
    with ledger.lock(LockName.SCAN, wait=not when_due) as lock:
        state = ledger.facts.get(_STATE) if when_due else {}
        if lock and now() >= state.get("due", 0):
            started = time.monotonic()
            listing = stores.buckets.default.list(after=state.get("after") or "")
            while not scan.finished and (not scan.counts or time.monotonic() - started < seconds):
                scan.counts["pages"] += 1
                if state.get("listed"):
                    scan.finished = _remove_missing(stores, state, confirmed, lease, scan)
                else:
                    _compare(stores, state, list(islice(listing, _PAGE)), lease, scan)
            state["spent"] = state.get("spent", 0) + time.monotonic() - started
            state["eventful"] = bool(state.get("eventful") or scan.counts["changed"] or scan.counts["vanished"])
            if scan.finished:
                state = {"held": state.get("held"), "due": _due(stores.buckets, stores.settings, state)}
            ledger.facts.set(_STATE, state)
    scan.notice = scan_notice(ledger, stores.buckets)
    return scan


def _due(buckets: Buckets, settings: Settings, state: dict[str, Any]) -> int:
    pause = settings.bucket_scan_seconds
    if pause is None:
        # After a change the time went into capture, and more changes are likely.
        idle = 0 if state["eventful"] else state["spent"] / _DUTY
        pause = max(idle, _S3_PAUSE_SECONDS) if buckets.default.location.startswith("s3://") else idle
    return now() + int(pause * SECOND) if pause > 1 else 0


def _compare(
    stores: CaptureStores, state: dict[str, Any], page: list[ObjectInfo], lease: str | None, scan: Scan
) -> None:
    known_objects = stores.ledger.objects
    last = page[-1].key if len(page) == _PAGE else None
    known = known_objects.between(DEFAULT_DISK, state.get("after") or "", last)
    listed = {info.key: info for info in page if not passed_over(info.key)}
    visibility = stores.buckets.scan_visibility
    changed = [info for key, info in listed.items() if key not in known or known[key][0] != info.etag]
    found = [object_seen(DEFAULT_DISK, info.key, info.etag, info.size, visibility) for info in changed]
    captured = originate(stores, found, lease)
    for missing in (True, False):
        flipped = [key for key, (_, was) in known.items() if was != missing and (key not in listed) == missing]
        known_objects.flag(DEFAULT_DISK, flipped, missing=missing)
    scan.counts.update(objects=len(listed), changed=captured.counts["version"])
    state.update(after=last, listed=last is None)


def _remove_missing(
    stores: CaptureStores, state: dict[str, Any], confirmed: bool, lease: str | None, scan: Scan
) -> bool:
    """Runs only after a whole listing has succeeded. Says whether it is done."""
    known_objects = stores.ledger.objects
    known, missing = known_objects.counts(DEFAULT_DISK)
    if not confirmed and is_mass_delete(missing, known):
        if state.get("held") != missing:
            log("scan_held", logging.WARNING, known=known, missing=missing)
        state["held"] = missing
        return True
    state["held"] = None
    keys = known_objects.missing(DEFAULT_DISK, _PAGE // 5)
    # Each is looked at once more, since it may have been written after the listing passed its place.
    found = []
    for key in keys:
        # One that may not be looked at is not known to be gone.
        with suppress(TerminalError):
            found.append(finding(stores.buckets, DEFAULT_DISK, key))
    captured = originate(stores, found, lease)
    known_objects.flag(DEFAULT_DISK, keys, missing=False)
    scan.counts["vanished"] += captured.counts["version"]
    return len(keys) == missing
