"""What a document should now be, given every statement about it. Pure, and blind to the order of its input."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL, PUBLIC, narrower


@dataclass(frozen=True)
class Labels:
    visibility: str = PUBLIC
    indexed: bool = True
    channel_id: str | None = None
    project_id: str | None = None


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


@dataclass(frozen=True)
class Resolution:
    newest: Version | None
    serving: Version | None
    labels: Labels

    @property
    def deleted(self) -> bool:
        return self.newest is None or self.newest.effect == "delete"


def resolve(history: History, usable: Callable[[Version, Labels], bool], bucket_visibility: str | None) -> Resolution:
    """Asks `usable` about each upsert, newest first, until one can serve or a tombstone is met."""
    versions = timeline(history)
    newest = versions[-1] if versions else None
    defaults = _defaults(history, bucket_visibility)
    bound = _bound_by_later_claims(history)

    def within_bound(labels: Labels) -> Labels:
        return labels if bound == PUBLIC else replace(labels, visibility=narrower(labels.visibility, bound))

    for place in reversed(range(len(versions))):
        if versions[place].effect == "delete":
            break
        labels = within_bound(reduce(_narrowed, versions[place + 1 :], _inherited(versions[: place + 1], defaults)))
        if usable(versions[place], labels):
            return Resolution(newest, versions[place], labels)
    return Resolution(newest, None, within_bound(_inherited(versions, defaults)))


def timeline(history: History) -> list[Version]:
    """The versions that count, oldest first."""
    stated = [version for version in history.versions if version.via == "event"]
    if not any(version.media for version in stated):
        stated += _attachments(history)
    stated = _ordered(stated)
    unclaimed = [
        version
        for version in history.versions
        if version.via == "scan" and version.object_id not in history.claimed_objects
    ]
    return _ordered([*stated, *unclaimed, *_refreshes(stated, history.findings)])


def _ordered(versions: Iterable[Version]) -> list[Version]:
    return sorted(versions, key=lambda version: version.order)


def _inherited(versions: Iterable[Version], labels: Labels) -> Labels:
    values = dict(vars(labels))
    for version in versions:
        values |= {name: named for name in values if (named := getattr(version, name)) is not None}
    return Labels(**values)


def _narrowed(labels: Labels, failed: Version) -> Labels:
    return replace(
        labels,
        visibility=narrower(labels.visibility, failed.visibility or PUBLIC),
        indexed=labels.indexed and failed.indexed is not False,
    )


def _defaults(history: History, bucket_visibility: str | None) -> Labels:
    """The labels where no event names them: the narrowest that anything known about the document suggests."""
    # Deleted messages count too, or deleting one would publish the file that it had attached.
    parents = [
        _inherited(timeline(history.parents[name]), _defaults(history.parents[name], None))
        for name in sorted(history.parents)
    ]
    suggested = [history.erased_visibility, *(parent.visibility for parent in parents)]
    kinds = {version.key.kind for version in history.versions}
    suggested += [claim.visibility for claim in history.other_claims]
    if "media" in kinds and not any(each.visibility for parent in history.parents.values() for each in parent.versions):
        suggested += [finding.visibility for finding in history.findings] + [bucket_visibility]
    if "message" in kinds and not any(version.effect == "create" for version in history.versions):
        suggested.append(CONFIDENTIAL)
    return replace(
        parents[0] if parents else Labels(),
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
    current = set()
    for name, parent in history.parents.items():
        versions = timeline(parent)
        listing = next((version for version in reversed(versions) if version.lists_attachments), None)
        if listing and versions[-1].effect != "delete":
            current |= {(name, version.object_id) for version in attached if version.digest == listing.digest}
    # Only its first mention is a version, so that editing the message does not undo `file.deleted`.
    first: dict[tuple[str | None, str | None], Version] = {}
    for version in attached:
        if (version.parent, version.object_id) in current:
            first.setdefault((version.parent, version.object_id), version)
    return list(first.values()) or [replace(version, effect="delete") for version in attached[-1:]]


def _refreshes(stated: Sequence[Version], findings: Iterable[Version]) -> Iterable[Version]:
    """A scan's finding renews or ends the claim that stood when it was made, and says nothing after a delete."""
    seen: set[str | None] = set()
    for finding in _ordered(findings):
        # The first finding only discovers the upload that the event told of, whenever the scan comes by.
        discovers = finding.object_id not in seen
        seen.add(finding.object_id)
        claim = next((version for version in reversed(stated) if version.order < finding.order), None)
        if claim and claim.effect != "delete" and claim.object_id == finding.object_id:
            yield replace(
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
