"""Keeps a team's users, channels and members as the service has them.

Only a listing lets somebody in, and it counts from before it was asked for. So whatever the stream takes away
meanwhile outranks it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rag_ingest_dagster.connections.session import Session
from rag_ingest_dagster.domain.clock import DAY, now
from rag_ingest_dagster.domain.erasure import user_subject
from rag_ingest_dagster.domain.errors import IngestError, TransientError
from rag_ingest_dagster.domain.users import RESTRICTIONS
from rag_ingest_dagster.sources.connections.protocol import Channel, RevokedError, UnreadableChannelError, UserFacts
from rag_ingest_dagster.sources.details import display_name
from rag_ingest_dagster.sources.exports import events
from rag_ingest_dagster.sources.exports.events import Body
from rag_ingest_dagster.sources.exports.records import Conversation, User
from rag_ingest_dagster.sources.fields import Fields, Limits
from rag_ingest_dagster.stores.ledger.database import batched

FAILURES_IN_A_ROW = 3
"""One channel's trouble does not hold up the others. After so many, it is the service's."""
_CHANNELS_AT_ONCE = 25


def _as_stored(name: str | None) -> str | None:
    return display_name(Fields({"name": name}, Limits()), "name")


class Access:
    def __init__(self, session: Session) -> None:
        self._session, self._ledger, self._team_id = session, session.ledger, session.team_id

    def compare(self) -> None:
        session, at = self._session, now()
        listed = {each.id: each for each in session.ask(lambda: list(session.chat.channels()))}
        listed |= {name: self._look_up(name) for name in sorted(session.channels().keys() - listed.keys())}
        # First, since all the members may take minutes to list.
        self._capture(self._gone_private(listed.values(), at))
        self._compare_users(session.ask(lambda: dict(session.chat.users())), at)
        self._settle(sorted(listed.values(), key=lambda each: not each.private), at)
        session.note(members_at=at)

    def look(self, channel_ids: Collection[str]) -> None:
        """Compares these channels, each with the whole that it is a part of, or its parts."""
        session, at = self._session, now()
        found = {name: self._look_up(name) for name in channel_ids}
        for whole in {each.part_of or each.id for each in found.values()}:
            # The whole comes first, so that a module can answer for the parts from what it has just read.
            parts = [*session.with_parts(whole)[1:], *(each.id for each in found.values() if each.part_of == whole)]
            for name in parts if whole in channel_ids else [whole, *parts]:
                found[name] = self._look_up(name)
        self._capture(self._gone_private(found.values(), at, even_if_known=True))
        self._settle(list(found.values()), at)

    def look_at_user(self, user_id: str) -> None:
        session, at = self._session, now()
        was_guest = "guest" in self._ledger.users.restrictions(self._team_id, user_id)
        facts = session.ask(session.chat.user, user_id)
        self._compare_users({user_id: facts}, at)
        if facts.get("guest") and not was_guest:
            # Which open channels they are in has only begun to matter.
            session.note(members_at=0)

    def remove_member(self, channel_id: str, user_id: str) -> None:
        left, names = {user_id: now()}, self._session.with_parts(channel_id)
        self._capture(each for name in names for each in self._membership("removed", name, left))

    def delete(self, channel_id: str) -> None:
        if self._session.channel(channel_id):
            self._settle([Channel(id=name, deleted=True) for name in self._session.with_parts(channel_id)], now())

    def close(self, channel_id: str, reason: str) -> None:
        self._settle([Channel(id=name, unreadable=reason) for name in self._session.with_parts(channel_id)], now())

    def after_failure(self, error: IngestError) -> None:
        """Closes what can no longer be checked: all for refused credentials, and private channels after a day."""
        session = self._session
        standing, names = session.records.standing(session.connection.id), session.channels()
        if isinstance(error, RevokedError):
            closing, reason = list(names), "the connection's credentials are refused"
        elif standing.failing_since and now() - max(standing.failing_since, standing.members_at) > DAY:
            stated = self._ledger.channels.get([(self._team_id, name) for name in names])
            closing = [name for name in names if stated[self._team_id, name].private]
            reason = "its members have not been checked for a day"
        else:
            return
        self._settle([Channel(id=name, unreadable=reason) for name in closing if names[name].was_readable], now())
        session.note(members_at=0)

    def _look_up(self, channel_id: str) -> Channel:
        try:
            return self._session.ask(self._session.chat.channel, channel_id)
        except UnreadableChannelError as error:
            return Channel(id=channel_id, unreadable=str(error))

    def _capture(self, bodies: Iterable[Body]) -> None:
        """No message is taken unless this has worked, so none is stored as more open than it is."""
        if refused := self._session.capture(list(bodies)).dead_letters:
            raise IngestError(f"the event of a channel or user was refused: {refused[0].reason}")

    def _compare_users(self, listed: Mapping[str, UserFacts], at: int) -> None:
        ledger, team_id = self._ledger, self._team_id
        for ids in batched(listed):
            known = ledger.users.statements(team_id, ids)
            erased = ledger.erasures.markers([user_subject(team_id, each) for each in ids])
            bodies = []
            for user_id in ids:
                facts, stated = listed[user_id], {fact: each.value for fact, each in known[user_id].items()}
                if user_subject(team_id, user_id) in erased:
                    # The service still lists them, and must not bring back who they are.
                    narrowed = ledger.users.restrictions(team_id, user_id)
                    stated = {fact: narrow if fact in narrowed else not narrow for fact, narrow in RESTRICTIONS.items()}
                    facts = {fact: value for fact, value in facts.items() if fact in RESTRICTIONS}
                if any(_differs(fact, value, stated.get(fact)) for fact, value in facts.items()):
                    bodies.append(events.of_user(team_id, User(user_id, facts, at)))
            self._capture(bodies)

    def _gone_private(self, channels: Iterable[Channel], at: int, *, even_if_known: bool = False) -> Iterator[Body]:
        """Saying it again outranks an older listing that is still under way."""
        private = [each for each in channels if each.private and not (each.unreadable or each.deleted)]
        stated = self._ledger.channels.get([(self._team_id, each.id) for each in private])
        for each in private:
            known = stated[self._team_id, each.id]
            if known.described and (not known.private or (even_if_known and not each.part_of)):
                yield self._description(each, at)

    def _settle(self, channels: Sequence[Channel], at: int) -> None:
        session, failures, in_a_row = self._session, list[TransientError](), 0
        guests = session.records.guests(self._team_id)
        for some in batched(channels, _CHANNELS_AT_ONCE):
            bodies: list[Body] = []
            follows: dict[str, dict[str, Any] | None] = {}
            for channel in some:
                try:
                    said, follows[channel.id] = self._compared(channel, guests, at)
                except TransientError as error:
                    failures.append(error)
                    if (in_a_row := in_a_row + 1) == FAILURES_IN_A_ROW:
                        break
                else:
                    bodies, in_a_row = bodies + said, 0
            self._capture(bodies)
            # Only now, since a channel's messages are taken as soon as it is followed.
            session.records.follow(session.connection.id, follows)
            if in_a_row == FAILURES_IN_A_ROW:
                break
        if failures:
            raise failures[0]

    def _compared(self, channel: Channel, guests: set[str], at: int) -> tuple[list[Body], dict[str, Any] | None]:
        """The events that make the ledger agree, and what to remember of the channel."""
        session, followed = self._session, self._session.channel(channel.id)
        stated = self._ledger.channels.one(self._team_id, channel.id)
        if channel.deleted:
            return [events.of_channel_deletion(self._team_id, channel.id, at)] * stated.described, None
        fields: dict[str, Any] = {"unreadable": channel.unreadable} | ({"name": channel.name} if channel.name else {})
        was_readable, members = bool(followed and followed.was_readable), set[str]()
        if not channel.unreadable:
            fields |= {"was_readable": True, "part_of": channel.part_of}
        elif not (was_readable or (stated.described and (followed or channel.name))):
            # Nothing of it is ours to close. One that cannot even be seen is not worth a line in the list.
            return [], fields if channel.name else None
        elif self._is_read_elsewhere(channel.id):
            return [], fields
        elif was_readable:
            channel = replace(channel, private=True)
        if (channel.private and not channel.unreadable) or (guests and not channel.private):
            try:
                members = set(session.ask(session.chat.members, channel.id))
            except UnreadableChannelError as error:
                if channel.private:
                    return self._compared(replace(channel, unreadable=str(error)), guests, at)
        # Of an open channel only the guests matter.
        members = members if channel.private else members & guests
        known = set(self._ledger.channels.members_of(self._team_id, [channel.id])[channel.id])
        renamed = _as_stored(channel.name) not in (None, stated.name)
        is_news = not (followed and stated.described) or renamed or stated.private != channel.private
        bodies = [self._description(channel, at)] if is_news else []
        bodies += self._membership("removed", channel.id, dict.fromkeys(known - members, at))
        bodies += self._membership("added", channel.id, dict.fromkeys(members - known, at))
        return bodies, fields

    def _is_read_elsewhere(self, channel_id: str) -> bool:
        records, own = self._session.records, self._session.connection.id
        theirs = (records.channel(each.id, channel_id) for each in records.all(self._team_id) if each.id != own)
        return any(each and not each.unreadable for each in theirs)

    def _description(self, channel: Channel, at: int) -> Body:
        return events.description(self._team_id, Conversation(channel.id, channel.name, channel.private, at))

    def _membership(self, action: str, channel_id: str, times: Mapping[str, int]) -> Iterator[Body]:
        return events.membership(f"channel.member.{action}", self._team_id, channel_id, times)


def _differs(fact: str, value: str | bool, stated: object) -> bool:
    if isinstance(value, bool):
        return value != stated
    return (_as_stored(value.lower() if fact == "email" else value) or "") != (stated or "")
