"""What a document should now be, given every statement about it. Pure, and blind to the order of its input."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import takewhile
from typing import Any

from rag_ingest_dagster.domain.channels import OPEN, Channel
from rag_ingest_dagster.domain.defaults import Defaults
from rag_ingest_dagster.domain.labels import AUTHOR, AUTHOR_IDS, Labels
from rag_ingest_dagster.domain.partial import layers, with_layers
from rag_ingest_dagster.domain.records import changed, made
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, CONFIDENTIAL, PUBLIC, narrower

# Each comes from the newest version that names it.
_INHERITED = ("visibility", "indexed", "channel_id", "project_id", "thread_id", "reply_to", "metadata")


@dataclass(frozen=True)
class History:
    """Everything that the ledger knows about one document."""

    versions: Sequence[Version] = ()
    findings: Sequence[Version] = ()
    """What scans saw of the objects that this document claims."""
    other_claims: Sequence[Version] = ()
    """Other documents' claims on those objects, and the versions of the messages that attached them."""
    parents: Mapping[str, "History"] = field(default_factory=dict)
    """The messages that have, or had, this file attached."""
    claimed_objects: frozenset[str] = frozenset()
    """Which of the objects that scans gave to this document are claimed."""
    erased_visibility: str | None = None
    """Its visibility when it was erased, which a later event that names none must not widen."""
    naming: Sequence["History"] = ()
    """The messages that have, or had, this file attached by its id alone."""
    channels: Mapping[str, Channel] = field(default_factory=dict)
    """Those of the channels named in any of these that are private or were ever deleted."""
    at_most: str = PUBLIC
    """While its events are being read again under a new mapping, the one that narrows it may be among those to come."""
    beyond_reach: Sequence[Version] = ()
    """Those that are left out of `versions`, since their token did not reach the document."""
    defaults: Defaults = field(default_factory=Defaults)

    def channel(self, channel_id: str | None) -> Channel:
        return self.channels.get(channel_id or "", OPEN)


@dataclass(frozen=True)
class Resolution:
    newest: Version | None
    serving: Version | None
    labels: Labels
    channel_deleted: bool = False

    @property
    def deleted(self) -> bool:
        return self.newest is None or self.newest.effect == "delete" or self.channel_deleted


def resolve(history: History, usable: Callable[[Version, Labels], bool]) -> Resolution:
    """Asks `usable` about each upsert, newest first, until one can serve or a tombstone is met."""
    versions = timeline(history)
    newest = versions[-1] if versions else None
    defaults = _defaults(history)
    bound = narrower(_bound_by_later_claims(history), history.at_most)

    def within_bound(labels: Labels) -> Labels:
        labels = labels if bound == PUBLIC else changed(labels, visibility=narrower(labels.visibility, bound))
        if (history.erased_visibility, labels.visibility, labels.channel_id) == (CHANNEL_MEMBERS, PUBLIC, None):
            # The version that named its private channel was erased, and `public` never meant more than that channel.
            return changed(labels, visibility=CHANNEL_MEMBERS)
        return _in_its_channel(labels, latest.channel_id, history) if history.channels else labels

    latest = _inherited(versions, defaults) if history.channels else defaults
    if newest and not history.channel(latest.channel_id).holds(newest.order):
        return Resolution(newest, None, within_bound(latest), channel_deleted=True)
    for place in reversed(range(len(versions))):
        if versions[place].effect == "delete":
            break
        labels = within_bound(reduce(_narrowed, versions[place + 1 :], _inherited(versions[: place + 1], defaults)))
        if not history.channel(labels.channel_id).holds(versions[place].order):
            break
        upserts = [version for version in versions[: place + 1] if version.effect != "delete"]
        first_at = upserts[0].shown_at if len(upserts) > 1 else None
        labels = changed(labels, first_at=first_at, **_author(upserts))
        if versions[place].mapping is not None:
            labels = with_layers(labels, layers(versions, versions[place]))
        if usable(versions[place], labels):
            return Resolution(newest, versions[place], labels)
    return Resolution(newest, None, within_bound(_inherited(versions, defaults)))


def as_stated(history: History) -> Resolution:
    """As if every version could serve."""
    return resolve(history, lambda *_: True)


def _in_its_channel(labels: Labels, latest_channel_id: str | None, history: History) -> Labels:
    if history.channel(latest_channel_id).private and not history.channel(labels.channel_id).private:
        # A newer version that moves it to a private channel does so even if it fails.
        labels = changed(labels, channel_id=latest_channel_id)
    visibility = history.channel(labels.channel_id).stores(labels.visibility)
    if visibility == PUBLIC and not any(version.channel_id for version in history.versions):
        # It has the bytes of a private channel's file, and no channel of its own to say who else may read them.
        places = [*_channels_of_messages(history), *(claim.channel_id for claim in history.other_claims)]
        visibility = CHANNEL_MEMBERS if any(history.channel(each).private for each in places) else PUBLIC
    return changed(labels, visibility=visibility)


def _channels_of_messages(history: History) -> list[str | None]:
    """Of those that attached this file, the earliest first."""
    timelines = filter(None, map(timeline, (*history.parents.values(), *history.naming)))
    return [_inherited(each, Labels()).channel_id for each in sorted(timelines, key=lambda each: each[0].order)]


def _channel_of_file(history: History, otherwise: str | None) -> str | None:
    """Of its messages' channels, a private one before an open one. It is deleted only with the last of them."""
    places = _channels_of_messages(history) if history.parents or history.naming else []
    if not any(history.channel(each).restricts for each in places):
        return otherwise or next(filter(None, places), None)
    return min(places, key=lambda each: (history.channel(each).deleted, not history.channel(each).private))


def timeline(history: History) -> list[Version]:
    """The versions that count, oldest first."""
    stated = [version for version in history.versions if version.via == "event"]
    if not any(version.media for version in stated):
        stated += _attachments(history)
    stated = _ordered(stated)
    unclaimed = [
        changed(
            version, visibility=version.visibility and narrower(version.visibility, history.defaults.bound_of(version))
        )
        for version in history.versions
        if version.via == "scan" and version.object_id not in history.claimed_objects
    ]
    return _ordered([*stated, *unclaimed, *_refreshes(stated, history.findings)])


def _ordered(versions: Iterable[Version]) -> list[Version]:
    return sorted(versions, key=lambda version: version.order)


def _inherited(versions: Iterable[Version], labels: Labels) -> Labels:
    values = dict(vars(labels))
    for version in versions:
        values |= {name: named for name in _INHERITED if (named := getattr(version, name)) is not None}
    return made(Labels, **values)


def _author(upserts: Sequence[Version]) -> dict[str, Any]:
    """A document is by whoever wrote its serving version, but an edit does not change who wrote a message."""
    if upserts[-1].key.kind != "message":
        name = next((each.author_name for each in reversed(upserts) if each.author_name), None)
        return {label: getattr(upserts[-1], label) for label in AUTHOR} | {"author_name": name}
    creations = [each for each in reversed(upserts) if each.effect == "create"]
    author: dict[str, Any] = {}
    for version in (*creations, *(each for each in upserts if each.effect != "create")):
        named = {label: value for label in AUTHOR if (value := getattr(version, label))}
        if not author:
            author = named
        # A name that was left out, only the same author may add.
        elif any(label in named and named[label] == author.get(label) for label in AUTHOR_IDS):
            author["author_name"] = author.get("author_name") or version.author_name
    return author


def _narrowed(labels: Labels, failed: Version) -> Labels:
    return changed(
        labels,
        visibility=narrower(labels.visibility, failed.visibility or PUBLIC),
        indexed=labels.indexed and failed.indexed is not False,
    )


def _defaults(history: History) -> Labels:
    """The labels where no event names them: the narrowest that anything known about the document suggests."""
    # Deleted messages count too, or deleting one would publish the file that it had attached.
    parents = [
        _inherited(timeline(history.parents[name]), _defaults(history.parents[name]))
        for name in sorted(history.parents)
    ]
    suggested = [history.erased_visibility, *(parent.visibility for parent in parents)]
    kinds = {version.key.kind for version in history.versions}
    suggested += [claim.visibility for claim in history.other_claims]
    if "media" in kinds and not any(each.visibility for parent in history.parents.values() for each in parent.versions):
        suggested += [finding.visibility for finding in history.findings] + [history.defaults.bucket_visibility]
    if "message" in kinds and not any(version.effect == "create" for version in history.versions):
        suggested.append(CONFIDENTIAL)
    if {version.awaits_creation for version in history.versions if version.effect != "delete"} == {True}:
        suggested.append(CONFIDENTIAL)
    where = parents[0] if parents else Labels()
    return Labels(
        channel_id=_channel_of_file(history, where.channel_id),
        project_id=where.project_id,
        thread_id=where.thread_id,
        visibility=reduce(narrower, filter(None, suggested), PUBLIC),
        indexed=all(parent.indexed for parent in parents),
    )


def _bound_by_later_claims(history: History) -> str:
    """Documents on one object share its bytes, so a label does not hold against a narrower one that came after it."""
    named = [version.order for version in history.versions if version.via == "event" and version.visibility]
    if not named or not history.other_claims:
        return PUBLIC
    claimants: dict[str, list[Version]] = defaultdict(list)
    for claim in _ordered(history.other_claims):
        claimants[claim.parent or claim.key.id].append(claim)
    later = (_inherited(claims, Labels()) for claims in claimants.values() if claims[-1].order > max(named))
    return reduce(narrower, (labels.visibility for labels in later), PUBLIC)


def _attachments(history: History) -> list[Version]:
    """A file that only messages name lives while one of them still has it attached."""
    attached = _ordered(version for version in history.versions if version.via == "attachment")
    # Only an object's first mention is a version, so that editing the message does not undo `file.deleted`.
    first: dict[tuple[str | None, str | None], Version] = {}
    for version in attached:
        first.setdefault((version.parent, version.object_id), version)
    counting = set()
    for name, parent in history.parents.items():
        versions = timeline(parent)
        alive = versions and history.channel(_inherited(versions, Labels()).channel_id).holds(versions[-1].order)
        if alive and versions[-1].effect != "delete" and (objects := _objects_listed(versions, attached)):
            # Those that it replaced are its earlier versions, and answer should it fail.
            newest = first[name, objects[0]].order
            counting |= {(name, each) for each in objects if each == objects[0] or first[name, each].order < newest}
    kept = [version for mention, version in first.items() if mention in counting]
    return kept or [changed(version, effect="delete") for version in attached[-1:]]


def _objects_listed(message: Sequence[Version], attached: Sequence[Version]) -> list[str | None]:
    """Those that a message has given for a file since it was last without it, the newest first."""
    given = {version.digest: version.object_id for version in attached}
    listings = (version for version in reversed(message) if version.lists_attachments or version.effect == "delete")
    return [given[version.digest] for version in takewhile(lambda version: version.digest in given, listings)]


def _refreshes(stated: Sequence[Version], findings: Iterable[Version]) -> Iterable[Version]:
    """A scan's finding renews or ends the claim that stood when it was made, and says nothing after a delete."""
    seen: set[str | None] = set()
    for finding in _ordered(findings):
        # The first finding only discovers the upload that the event told of, whenever the scan comes by.
        discovers = finding.object_id not in seen
        seen.add(finding.object_id)
        claim = next((version for version in reversed(stated) if version.order < finding.order), None)
        if claim and claim.effect != "delete" and claim.object_id == finding.object_id:
            yield changed(
                claim,
                digest=finding.digest,
                receipt=finding.receipt,
                event_type=finding.event_type,
                effect=finding.effect,
                occurred_at=finding.occurred_at,
                arrived_at=finding.arrived_at,
                position=finding.position,
                via="scan",
                dated=claim.occurred_at if discovers else None,
            )
