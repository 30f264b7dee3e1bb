"""What one reader may read now. Channels and members are read when they are asked about, so no row has to change."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import bindparam, select

from rag_ingest_dagster.domain.channels import HOW_TO_DESCRIBE, OPEN, Channel, some_names
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.readers import ChannelFilter, Reader
from rag_ingest_dagster.domain.records import cached
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, CONFIDENTIAL, PUBLIC
from rag_ingest_dagster.stores.ledger.channels import IN_PRIVATE_CHANNEL, OF_THE_MEMBER, Channels, in_ended_channel
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.documents import Record
from rag_ingest_dagster.stores.ledger.schema import channels, documents, members
from rag_ingest_dagster.stores.ledger.standing import Standing, Text

_MEMBERSHIPS = (
    select(members.c.channel_id)
    .join(channels, OF_THE_MEMBER)
    .where(members.c.team_id == bindparam("team"), members.c.user_id == bindparam("user"), members.c.present)
    .where(members.c.rank > channels.c.ended)
)
_JOINED = _MEMBERSHIPS.where(channels.c.private)
_OF_TEAM = select(channels.c.channel_id).where(channels.c.team_id == bindparam("team"))
_PRIVATE = _OF_TEAM.where(channels.c.private)
_RELABELLING = _OF_TEAM.add_columns(channels.c.private, channels.c.deleted).where(channels.c.relabelling)


class Reach:
    """Good for one request: it remembers what it has read."""

    def __init__(
        self, database: Database, known: Channels, standing: Standing, reader: Reader, restrictions: Collection[str]
    ) -> None:
        """`restrictions` are its user's."""
        self.reader = reader
        self._db, self._known, self._standing = database, known, standing
        self._channels: dict[str | None, Channel] = {None: OPEN}
        self._verdicts: dict[tuple[str, str | None], bool] = {}
        self._only_in: frozenset[str] | None = None
        """A guest's channels, open ones too, and none for an inactive user. Nothing outside them is read."""
        if restrictions:
            self._only_in = frozenset() if "active" in restrictions else self._ids(_MEMBERSHIPS)

    def _ids(self, query: Any) -> frozenset[str]:
        rows = self._db.rows(query, {"team": self.reader.team_id, "user": self.reader.user_id})
        return frozenset(name for (name,) in rows)

    @cached
    def joined(self) -> frozenset[str]:
        """The private channels that the user is in."""
        return frozenset() if self.reader.user_id is None else self._ids(_JOINED)

    def channels(self, ids: Iterable[str | None]) -> dict[str | None, Channel]:
        if unread := {(self.reader.team_id, name) for name in ids if name and name not in self._channels}:
            self._channels |= {name: channel for (_, name), channel in self._known.get(unread).items()}
        return self._channels

    def reads(self, visibility: str, channel_id: str | None) -> bool:
        if self._only_in is not None and channel_id not in self._only_in:
            return False
        if (verdict := self._verdicts.get((visibility, channel_id))) is None:
            verdict = self.reader.reads(
                visibility, self.channels([channel_id])[channel_id], member=channel_id in self.joined
            )
            self._verdicts[visibility, channel_id] = verdict
        return verdict

    def readable(self, found: Sequence[Text]) -> list[Text]:
        """The last word on rows and states: those that still stand and that it may read, under today's labels."""
        standing = self._standing.of(found)
        self.channels(each.channel_id for each in standing)
        return [each for each in standing if self.reads(each.visibility, each.channel_id)]

    def counted(self, tallies: Collection[Any]) -> list[Any]:
        """Those of the tallies that count documents which it may read."""
        self.channels(each.channel_id for each in tallies)
        return [each for each in tallies if each.visibility and self.reads(each.visibility, each.channel_id)]

    def open_among(self, channel_ids: Collection[str]) -> set[str]:
        """Those of the channels in which it may read something."""
        self.channels(channel_ids)
        return {name for name in channel_ids if any(self.reads(each, name) for each in self.visibilities)}

    def knows_of(self, state: Document) -> bool:
        """By its stored labels. What a channel's delete has ruled out is gone at once, with its id."""
        channel = self.channels([state.channel_id])[state.channel_id]
        ended = channel.deleted or (channel.ended and channel.relabelling and state.created_at <= channel.ended_at)
        return self.reads(state.visibility, state.channel_id) and not ended

    @property
    def visibilities(self) -> tuple[str, ...]:
        """All that it may read in any channel."""
        named = self.reader.visibilities
        joins = self.reader.may_join and self.joined and CHANNEL_MEMBERS not in named
        return (*named, CHANNEL_MEMBERS) if joins else named

    def warnings(self) -> list[str]:
        """Of undescribed channels. Only a caller that could read them all is told which they are."""
        if self._only_in is not None or not (
            hidden := [place.channel_id for place in self._known.hidden(self.reader.team_id)]
        ):
            return []
        reader = self.reader
        named = f": {some_names(hidden)}" if reader.user_id is None and reader.may_join and not reader.outsider else ""
        return [f"channels that no event has described are private{named}; {HOW_TO_DESCRIBE}"]

    def narrowed(self, where: SearchFilter) -> SearchFilter:
        """Lists few channels: a private one has no public rows once it is relabelled, so most need no mention."""
        reader, named = self.reader, self.reader.visibilities
        relabelling = self._db.rows(_RELABELLING, {"team": reader.team_id})
        deleted = frozenset(row.channel_id for row in relabelling if row.deleted)
        opened = self.joined if reader.may_join else frozenset()
        closed, not_public = deleted, frozenset[str]()
        if reader.user_id is not None and set(named) - {PUBLIC}:
            closed = (self._ids(_PRIVATE) - self.joined) | deleted
        if PUBLIC in named and CHANNEL_MEMBERS not in named:
            stale = frozenset(row.channel_id for row in relabelling if row.private)
            not_public = stale - opened
        wanted = ChannelFilter(closed, not_public, None if self.visibilities == named else opened, self._only_in)
        return replace(where, visibilities=self.visibilities, channels=None if wanted == ChannelFilter() else wanted)

    @property
    def condition(self) -> Any:
        """On the ledger's documents. One whose visibility is not yet known does not meet it."""
        reader, label, private = self.reader, documents.c.visibility, IN_PRIVATE_CHANNEL
        inside = set(reader.visibilities) - {PUBLIC}
        if CHANNEL_MEMBERS in inside or (reader.user_id is not None and reader.may_join):
            inside |= {PUBLIC, CHANNEL_MEMBERS}
        within = private & label.in_(sorted(inside))
        if reader.user_id is not None:
            mine = _MEMBERSHIPS.params(team=reader.team_id, user=reader.user_id).correlate(None)
            within &= documents.c.channel_id.in_(mine)
        readable = (~private & label.in_(reader.visibilities)) | within
        if self._only_in is not None:
            readable &= documents.c.channel_id.in_(sorted(self._only_in))
        still = self._standing.without(reader.team_id, self._unreadable)
        return (documents.c.team_id == reader.team_id) & readable & ~in_ended_channel() & still

    def _unreadable(self, records: Sequence[Record]) -> list[Record]:
        self.channels(each.channel_id for each in records)
        return [each for each in records if not self.reads(each.visibility or CONFIDENTIAL, each.channel_id)]
