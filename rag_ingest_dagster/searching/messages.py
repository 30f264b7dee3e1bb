"""Reads a channel or a thread in the order sent, a page at a time. It asks the ledger alone."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from rag_ingest_dagster.domain.clock import FOREVER, to_micros
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.text import Passage, storable
from rag_ingest_dagster.searching.guard import with_channel_name
from rag_ingest_dagster.searching.matches import Match, to_match
from rag_ingest_dagster.searching.options import RequestError
from rag_ingest_dagster.searching.requests import End, Name, Start
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.directory import Directory
from rag_ingest_dagster.stores.ledger.documents import in_channels
from rag_ingest_dagster.stores.ledger.reach import Reach
from rag_ingest_dagster.stores.ledger.timeline import Position, Timeline, in_thread, sent_within
from rag_ingest_dagster.stores.vectors.protocol import Hit

MAX_MESSAGES = 500
_PAGE_PASSAGES = 4 * MAX_MESSAGES
"""A page of very long messages ends early."""
_AFTER, _BEFORE = "a", "b"


class UnknownError(RequestError):
    """What was named does not exist, or the caller may not read it. The two cannot be told apart."""


class MessagesRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    channel: Name | None = Field(None, description="Its id or name. The replies in its threads come too.")
    thread: Name | None = Field(None, description="The `source_id` of any message of the thread.")
    since: Start | None = Field(None, description="A date or time, in ISO 8601.")
    until: End | None = Field(None, description="A date alone includes that whole day, in UTC.")
    cursor: str | None = Field(None, description="`next` or `previous` of a page. Repeat the other arguments.")
    limit: int = Field(100, ge=1, le=MAX_MESSAGES, description="How many messages at most.")
    latest: bool = Field(False, description="Begin with the newest page.")
    around: Name | None = Field(None, description="Begin with the page around the message of this `source_id`.")

    @property
    def is_backwards(self) -> bool:
        return _read_cursor(self.cursor)[1] if self.cursor else self.latest and not self.around


@dataclass(frozen=True)
class Messages:
    messages: list[Match]
    """In the order sent. Each snippet is the whole text."""
    next: str | None = None
    previous: str | None = None
    warnings: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"messages": [each.to_json() for each in self.messages]}


def read_messages(ledger: Ledger, reach: Reach, asked: MessagesRequest) -> Messages:
    with ledger.snapshot():
        timeline = Timeline(ledger.database, reach)
        middle = timeline.message(asked.around) if asked.around else None
        if asked.around and not middle:
            raise UnknownError("around names no message that you can read")
        scope = _scope(ledger, reach, timeline, asked, middle)
        start, back = _read_cursor(asked.cursor)[0] if asked.cursor else None, asked.is_backwards
        if middle and not start:
            # The message just outside the page, if there is one, is where it starts from.
            earlier = timeline.walk(scope, Position.of(middle), asked.limit // 2 + 1, back=True)
            start = Position.of(earlier[-1]) if len(earlier) > asked.limit // 2 else None
        found = timeline.walk(scope, start, asked.limit + 1, back)
        states, texts = _with_texts(ledger, found[: asked.limit])
        messages = [_as_match(each, texts[each.key.id], reach) for each in states if each.key.id in texts]
    ends = [Position.of(each) for each in (*states[:1], *states[-1:])]
    behind = _cursor(ends[0], not back) if ends and start else None
    ahead = _cursor(ends[-1], back) if len(found) > len(states) else None
    waiting = len(states) - len(messages)
    warnings = [f"{waiting} of this page's messages are still being indexed; ask again soon."] if waiting else []
    if back:
        return Messages(messages[::-1], behind, ahead, warnings)
    return Messages(messages, ahead, behind, warnings)


def _scope(
    ledger: Ledger, reach: Reach, timeline: Timeline, asked: MessagesRequest, middle: Document | None
) -> list[Any]:
    scope = []
    if asked.channel:
        if not (ids := Directory(ledger.database, reach).channels([asked.channel])[asked.channel]):
            raise UnknownError("channel is not the id or name of one that you can read")
        scope.append(in_channels(sorted(ids)))
    if asked.thread:
        named = timeline.message(asked.thread)
        scope.append(
            in_thread(
                reach.reader.team_id,
                (named and (named.thread_id or named.reply_to or named.message_id)) or asked.thread,
            )
        )
        if not named and not timeline.walk(scope[-1:], None, 1):
            raise UnknownError("thread is not the id of one that you can read")
    if middle and middle.channel_id and not scope:
        scope.append(in_channels([middle.channel_id]))
    return scope + sent_within(asked.since, asked.until)


def _with_texts(ledger: Ledger, states: Sequence[Document]) -> tuple[Sequence[Document], dict[str, str]]:
    """Those that fit a page, and by id the text of each that has been cut as it now is."""
    live = ledger.generations.live()
    cuts = ledger.passages.cuts(live.name, [each.key.id for each in states]) if live else {}
    # Passages of an earlier version may have had a narrower label than the message has now.
    sizes = [cut.chunks if (cut := cuts.get(each.key.id)) and cut.basis == each.basis else 0 for each in states]
    count = max(sum(total <= _PAGE_PASSAGES for total in accumulate(sizes)), 1)
    ids = [each.key.id for each, size in zip(states[:count], sizes, strict=False) if size]
    passages = ledger.passages.of_documents(live.name, ids) if live else {}
    return states[:count], {name: "\n".join(each.text for each in own.values()) for name, own in passages.items()}


def _as_match(state: Document, text: str, reach: Reach) -> Match:
    chunk = state.chunk(0, Passage(text, 0)).as_stored()
    bare = to_match(Hit(replace(chunk, text=""), 0.0), frozenset(), "context")
    return with_channel_name(replace(bare, snippet=chunk.text), reach)


def cursor_from(message: Match, *, back: bool = False) -> str:
    """For a page that is ended early: what follows this message, or with `back` what comes before it."""
    return _cursor(Position(to_micros(message.sent_at or message.created_at), message.source_id), back)


def _cursor(position: Position, back: bool) -> str:
    text = f"{_BEFORE if back else _AFTER}{position.sent_at} {position.source_id}"
    return urlsafe_b64encode(text.encode()).decode().rstrip("=")


def _read_cursor(cursor: str) -> tuple[Position, bool]:
    try:
        text = urlsafe_b64decode(cursor + "==").decode()
        time, source_id = text[1:].split(" ", 1)
        if text[0] in (_AFTER, _BEFORE) and abs(int(time)) < FOREVER and storable(source_id) == source_id:
            return Position(int(time), source_id), text[0] == _BEFORE
    except ValueError:
        pass
    raise RequestError("cursor must be a page's `next` or `previous`, unchanged")
