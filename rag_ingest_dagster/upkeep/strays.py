"""Finds the events of an erasure that the ledger cannot tie to their owner.

They are dead letters that could not be read, and events whose mapping has been removed.
"""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce

from rag_ingest_dagster.capture.mappings import Editions
from rag_ingest_dagster.capture.reading import read_back
from rag_ingest_dagster.domain.clock import FOREVER
from rag_ingest_dagster.domain.erasure import Marker, document_subject, event_subject
from rag_ingest_dagster.domain.events import Disposition, RawEvent, content_digest
from rag_ingest_dagster.domain.ids import KINDS, DocumentKey
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.visibility import PUBLIC, narrower
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.parsing import parse_event
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.leftovers import Leftovers
from rag_ingest_dagster.upkeep.selection import Selection

# The quotes may be single, missing, or escaped, as in JSON that was encoded twice.
_VALUE = r"""\\*["']?\s*[:=]\s*(?:\\*"((?:[^"\\]|\\[^"]){0,6200})|'([^']{0,1024})|([\w.:@-]{1,1024}))"""
_NAMES = {
    "team": r"\b(?:owner_)?team_id",
    "user": r"\b(?:(?:author_)?user_id|actor\W{1,64}?[^{}]{0,300}?\bid)",
    "channel": r"\bchannel_id",
    "document": r"\b(?:message|doc|file)_id",
}
_FIELDS = {field: re.compile(name + _VALUE) for field, name in _NAMES.items()}


def stray_markers(
    ledger: Ledger, lake: Lake, mappings: Editions, selection: Selection, chosen: set[str], until: int
) -> dict[str, Marker]:
    """The markers that erase those events. `chosen` are the documents that the ledger knows to be selected."""
    editions = mappings.all()
    rows = Leftovers(ledger.database).unfiled(selection.team_id, {name for each in editions for name in each.types})
    digests: set[str] = set()
    documents: dict[DocumentKey, dict[str, Version]] = defaultdict(dict)
    for raw in read_back(lake, ledger.journal, rows):
        row = rows[raw.receipt]
        if row.disposition == Disposition.DEAD_LETTER and _names_the_owner(raw, row.occurred_at, selection, chosen):
            digests.add(row.digest)
        for edition in (each for each in editions if each.rule_for(row.event_type)):
            for version in parse_event(raw, Limits(), edition).versions:
                documents[version.key][row.digest] = version
    markers: dict[str, Marker] = {}
    for key, found in documents.items():
        versions = sorted(found.values(), key=lambda each: each.order)
        if key.id in chosen or _is_selected(key, versions, selection):
            digests.update(found)
            if not ledger.versions.of_documents([key.id]):
                markers[document_subject(key.id)] = Marker(until, _narrowest(ledger, versions))
    return markers | {event_subject(each): Marker(FOREVER) for one in digests for each in (one, content_digest(one))}


def _names_the_owner(raw: RawEvent, time: int, selection: Selection, chosen: set[str]) -> bool:
    text = raw.body.decode(json.detect_encoding(raw.body), errors="replace")
    named = {field: {_plain("".join(found)) for found in pattern.findall(text)} for field, pattern in _FIELDS.items()}
    # One that is cut short may have lost its team, and still name the user or the document.
    if selection.team_id not in named["team"] and (named["team"] or not (selection.user_id or selection.source_id)):
        return False
    if any(DocumentKey(selection.team_id, kind, name).id in chosen for kind in KINDS for name in named["document"]):
        return True
    asked = {"user": selection.user_id, "channel": selection.channel_id, "document": selection.source_id}
    is_old = selection.before is None or time < selection.before
    return is_old and all(value is None or value in named[field] for field, value in asked.items())


def _plain(value: str) -> str:
    """Without JSON's escapes, of which there may be two layers."""
    with suppress(ValueError):
        for _ in range(2):
            value = json.loads(f'"{value}"')
    return value.strip().encode(errors="replace").decode()


def _is_selected(key: DocumentKey, versions: Sequence[Version], selection: Selection) -> bool:
    upserts = [each for each in versions if each.effect != "delete"]
    authors = [each.user_id for each in upserts[: 1 if selection.created_only else None]]
    channel_id = next((each.channel_id for each in reversed(versions) if each.channel_id), None)
    return (
        key.team_id == selection.team_id
        and selection.source_id in (None, key.source_id)
        and selection.user_id in (None, *authors)
        and selection.channel_id in (None, channel_id)
        and (selection.before is None or versions[0].occurred_at < selection.before)
    )


def _narrowest(ledger: Ledger, versions: Sequence[Version]) -> str:
    """A later event that names no label must not be public for want of these, should the mapping come back."""
    channels = ledger.channels.get({(each.key.team_id, each.channel_id) for each in versions if each.channel_id})
    labels = [*(each.visibility or PUBLIC for each in versions), *(each.stores(PUBLIC) for each in channels.values())]
    return reduce(narrower, labels)
