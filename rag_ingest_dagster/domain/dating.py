"""When an event counts, given that its producer's clock may be wrong. All of it follows from what the lake holds."""

from bisect import bisect_right, insort
from collections.abc import Sequence
from operator import attrgetter

from rag_ingest_dagster.domain.clock import CLOCK_SKEW, earliest_time
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.visibility import PUBLIC, narrower

_ORDER = attrgetter("order")


def counted_time(stated: int, arrived_at: int, captured_at: int) -> int:
    """Never after the capture. A stream's timestamp is by another clock, so it stands in only for a wild date."""
    return min(arrived_at if stated > captured_at + CLOCK_SKEW else stated, captured_at)


def in_true_order(versions: Sequence[Version]) -> Sequence[Version]:
    """One document's versions, each at a time that lets its removals hold."""
    if len(versions) > 1 and versions[0].key.kind == "message":
        versions = _deletes_after_creation(versions)
    if any(each.ahead for each in versions):
        versions = _behind_later_removals(versions)
    return _with_bare_labels(versions) if any(each.only_labels for each in versions) else versions


def _deletes_after_creation(versions: Sequence[Version]) -> Sequence[Version]:
    """A delete from before its message is wrongly dated, so it counts from its arrival, after the edits as well."""
    if not (first := min((each for each in versions if each.effect == "create"), key=_ORDER, default=None)):
        return versions
    return [
        changed(each, occurred_at=max(first.occurred_at, min(each.arrived_at, each.receipt)), untimed=None)
        if each.effect == "delete" and each.order < first.order
        else each
        for each in versions
    ]


def _behind_later_removals(versions: Sequence[Version]) -> list[Version]:
    """A version that was dated ahead has no known time, so a removal that is captured later goes after it.

    Not one that is older than a version with a believable date, which has undone it already.
    """
    placed = {each.digest: each for each in versions}
    doubted: list[Version] = []
    believed = None
    for version in sorted(versions, key=attrgetter("receipt")):
        if believed is not None and version.order < believed:
            continue
        if version.takes_away:
            start = bisect_right(doubted, version.order, key=_ORDER)
            moved = {each.digest: each for each in doubted[start:] if _gives_way(each, version)}
            doubted[start:] = [each for each in doubted[start:] if each.digest not in moved]
            for digest, each in moved.items():
                placed[digest] = changed(each, occurred_at=version.occurred_at - 1, dated=each.shown_at)
        if version.ahead:
            insort(doubted, version, key=_ORDER)
        else:
            believed = version.order
    return list(placed.values())


def _gives_way(doubted: Version, removal: Version) -> bool:
    if doubted.effect == "delete" or removal.occurred_at < earliest_time(doubted.occurred_at, doubted.ahead):
        return False
    label = doubted.visibility
    is_wider = label is not None and narrower(label, removal.visibility or PUBLIC) != label
    return removal.effect == "delete" or is_wider or (doubted.indexed, removal.indexed) == (True, False)


def _with_bare_labels(versions: Sequence[Version]) -> list[Version]:
    """A version that has only labels narrows the event before it, and is itself left out."""
    kept: list[Version] = []
    last = None
    for version in sorted(versions, key=_ORDER):
        if not version.only_labels:
            last = len(kept) if version.via == "event" else last
            kept.append(version)
        elif last is not None:
            before = kept[last]
            label = version.visibility and narrower(before.visibility or PUBLIC, version.visibility)
            indexed = False if version.indexed is False else before.indexed
            kept[last] = changed(before, visibility=label or before.visibility, indexed=indexed)
    return kept
