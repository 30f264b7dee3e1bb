"""Deletes the messages that a later Slack export lacks, and brings back those that a yet later one has."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from rag_ingest_dagster.capture.scan import is_mass_delete
from rag_ingest_dagster.domain.ids import DocumentKey, fingerprint
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.sources.exports.events import MISSED_BY
from rag_ingest_dagster.sources.exports.records import Conversation, Deletion, Entry, Export, Message
from rag_ingest_dagster.sources.exports.slack_records import message_id, sent_time
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.facts import Fact
from rag_ingest_dagster.stores.ledger.imported import messages_between, stated_channels

_PAGE = 2000


@dataclass
class _Gaps:
    conversation: Conversation
    known: int = 0
    """How many messages the team has within the times that the export shows."""
    missing: "array[int]" = field(default_factory=lambda: array("q"))
    """When each of those that it lacks was sent."""


def versions_of(ledger: Ledger, team_id: str, source_ids: Iterable[str]) -> dict[str, list[Version]]:
    """Of each message, oldest first."""
    found = ledger.versions.of_documents({DocumentKey(team_id, "message", each).id for each in source_ids})
    grouped = defaultdict(list)
    for version in sorted(found, key=lambda version: version.order):
        grouped[version.key.source_id].append(version)
    return grouped


def missing_messages(
    ledger: Ledger, team_id: str, export: Export, *, confirmed: bool
) -> tuple[Iterator[Deletion], str | None]:
    """Gives their deletions, and a note if some are held back. An older export deletes no newer one's messages."""
    conversations = export.conversations
    stated = stated_channels(ledger.database, team_id, {each.id for each in conversations})
    found = [_gaps(ledger, team_id, each) for each in conversations if each.span and stated[each.id].at <= each.as_of]
    found += _lacked_by_later_exports(ledger, team_id, export)
    held = [each for each in found if _are_too_many([each])]
    gaps = [each for each in found if not _are_too_many([each])]
    if confirmed:
        held, gaps = [], found
    elif _are_too_many(gaps):
        held, gaps = [each for each in found if each.missing], []
    deletions = (
        Deletion(message_id(channel.id, time), channel.id, channel.as_of, missed=True)
        for channel, missing in ((each.conversation, each.missing) for each in gaps)
        for time in missing
    )
    note = (
        f"A later export lacks {sum(len(each.missing) for each in held):,} of the "
        f"{sum(each.known for each in held):,} messages within its dates in some channels, as one of single threads "
        "does, so they stay. If they were deleted, import the later one again with --confirm-deletes."
    )
    return deletions, note if held else None


def _are_too_many(gaps: Sequence[_Gaps]) -> bool:
    return is_mass_delete(sum(len(each.missing) for each in gaps), sum(each.known for each in gaps))


def _gaps(ledger: Ledger, team_id: str, conversation: Conversation) -> _Gaps:
    assert conversation.span
    gaps, shown, (first, last) = _Gaps(conversation), conversation.shown, conversation.span
    ends = message_id(conversation.id, first - 1), message_id(conversation.id, last + 1)
    for page in messages_between(ledger.database, team_id, *ends, _PAGE):
        times = {name: time for name in page if (time := sent_time(conversation.id, name)) and first <= time <= last}
        gaps.known += len(times)
        lacking = [name for name, time in times.items() if shown[bisect_left(shown, time)] != time]
        for name, (*_, newest) in versions_of(ledger, team_id, lacking).items():
            if newest.effect != "delete" and newest.occurred_at <= conversation.as_of:
                gaps.missing.append(times[name])
    return gaps


def _spans_fact(team_id: str, channel_id: str) -> Fact[list[list[int]]]:
    """Of each export of the channel: its date, and the first and last times that it showed."""
    return Fact(f"exported:{fingerprint(team_id, channel_id)}", [])


def remember_spans(ledger: Ledger, team_id: str, conversations: Iterable[Conversation]) -> None:
    """Only once all their messages are captured."""
    with ledger.write():
        for each in conversations:
            spans = ledger.facts.get(fact := _spans_fact(team_id, each.id))
            if each.span and [each.as_of, *each.span] not in spans:
                ledger.facts.put(fact, [*spans, [each.as_of, *each.span]])


def _lacked_by_later_exports(ledger: Ledger, team_id: str, export: Export) -> list[_Gaps]:
    """Of an older export's own messages, so that the order of imports does not matter."""
    later: dict[str, tuple[_Gaps, list[list[int]]]] = {}
    for each in export.conversations:
        spans = ledger.facts.get(_spans_fact(team_id, each.id)) if each.span else []
        if each.span and (spans := [span for span in spans if span[0] > each.as_of and span[1] < each.span[1]]):
            later[each.id] = _Gaps(replace(each, as_of=max(spans)[0])), spans
    within = (
        entry
        for entry in (export.entries() if later else ())
        if isinstance(entry, Message) and entry.channel_id in later and (entry.text or entry.files)
        if any(first < entry.sent_at < last for _, first, last in later[entry.channel_id][1])
    )
    for batch in batched(within, _PAGE):
        known = versions_of(ledger, team_id, (each.id for each in batch))
        # What was erased or has expired is unknown too, and stays out by itself.
        erased = ledger.erasures.visibilities([DocumentKey(team_id, "message", each.id).id for each in batch])
        for message in (each for each in batch if DocumentKey(team_id, "message", each.id).id not in erased):
            gaps = later[message.channel_id][0]
            gaps.known += 1
            gaps.missing.extend([] if message.id in known else [message.sent_at])
    return [gaps for gaps, _ in later.values()]


def last_missed(versions: Sequence[Version]) -> int | None:
    """The time of the latest export that lacked the message, unless it was also deleted in so many words."""
    deletes = [each for each in versions if each.effect == "delete"]
    return deletes[-1].occurred_at if deletes and all(each.author_kind == MISSED_BY for each in deletes) else None


def after_absence(entry: Entry, versions: Sequence[Version], as_of: int) -> Entry:
    """Dates the entry just after an older export's lack of its message, which it thus outranks."""
    if (missed := last_missed(versions)) is None or missed >= as_of:
        return entry
    if isinstance(entry, Message) and (entry.edited_at or 0) <= missed:
        return replace(entry, edited_at=missed + 1, shown_at=entry.edited_at or entry.sent_at)
    return replace(entry, time=max(entry.time, missed + 1)) if isinstance(entry, Deletion) else entry
