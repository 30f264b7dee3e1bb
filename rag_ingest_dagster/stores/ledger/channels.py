"""Each channel's folded state, and its members.

Every channel that a version or a member names has a row, whose `private` already follows the defaults.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Row, Table, bindparam, delete, exists, func, select, tuple_, update

from rag_ingest_dagster.domain.channels import OPEN, Channel, ChannelChange, Statement, Statements, latest, time_of
from rag_ingest_dagster.domain.connections import PART, may_have_parts, whole_of
from rag_ingest_dagster.domain.defaults import Defaults
from rag_ingest_dagster.domain.work import WITHDRAW
from rag_ingest_dagster.stores.ledger.database import Database, batched
from rag_ingest_dagster.stores.ledger.facts import Fact, PartWithFacts
from rag_ingest_dagster.stores.ledger.lists import is_listed
from rag_ingest_dagster.stores.ledger.schema import channels, describing_teams, documents, members, versions, work

_DEFAULTS = Fact[Defaults]("defaults", {}, lambda stored: Defaults(**stored), vars)
_ERASED: dict[str, Any] = {"name": None, "statements": {}, "kept_open": False, "erased": True}

_SOME = select(channels).where(channels.c.team_id == bindparam("team"), is_listed(channels.c.channel_id, "ids"))
_DESCRIBES = select(describing_teams).where(describing_teams.c.team_id == bindparam("team"))
_OF_ITS_CHANNEL = (channels.c.team_id == documents.c.team_id) & (channels.c.channel_id == documents.c.channel_id)
_WITHDRAWING = (work.c.target == WITHDRAW) & (work.c.document == documents.c.id)
_ITS_VERSIONS = (versions.c.team_id == channels.c.team_id) & (versions.c.channel_id == channels.c.channel_id)
_UNDESCRIBED = (
    select(channels.c.team_id, channels.c.channel_id)
    .where(~channels.c.described, ~channels.c.deleted, ~channels.c.erased, exists().where(_ITS_VERSIONS))
    .order_by(channels.c.team_id, channels.c.channel_id)
)
_HIDDEN = _UNDESCRIBED.where(channels.c.private)
_HIDDEN_OF_TEAM = _HIDDEN.where(channels.c.team_id == bindparam("team"))

OF_THE_MEMBER = (channels.c.team_id == members.c.team_id) & (channels.c.channel_id == members.c.channel_id)
IN_PRIVATE_CHANNEL = exists().where(_OF_ITS_CHANNEL, channels.c.private)
"""A condition on documents."""


class Place(NamedTuple):
    team_id: str
    channel_id: str


Moved = dict[Place, tuple[Channel, Channel]]
"""Each channel that has changed, as it was and as it is."""


class Channels(PartWithFacts):
    @property
    def defaults(self) -> Defaults:
        """A copy of the lake's."""
        return self._facts.get(_DEFAULTS)

    def take_defaults(self, defaults: Defaults) -> Moved:
        self._facts.set(_DEFAULTS, defaults)
        return self._follow_defaults()

    def describes(self, team_id: str) -> bool:
        """Whether the team has ever described a channel."""
        return bool(self._db.rows(_DESCRIBES, {"team": team_id}))

    def take_team(self, team_id: str, *, describes: bool, kept_open: Collection[str]) -> Moved:
        """Takes what the lake records of a team."""
        self._db.upsert(describing_teams, [{"team_id": team_id}] if describes else [], update=[])
        kept = self.get([(team_id, name) for name in kept_open])
        rows = [_as_row(Place(*place), Statements(), each) | {"kept_open": True} for place, each in kept.items()]
        self._db.upsert(channels, rows, update=["kept_open"])
        return self._follow_defaults(channels.c.team_id == team_id)

    def _follow_defaults(self, *conditions: Any) -> Moved:
        defaults, describes, moved = self.defaults, cache(self.describes), {}
        for row in self._db.rows(select(channels).where(~channels.c.described, *conditions)):
            private = defaults.hides_undescribed(team_describes=describes(row.team_id), kept_open=row.kept_open)
            if private != row.private:
                was = _as_channel(row)
                moved[Place(row.team_id, row.channel_id)] = was, replace(was, private=private)
        rows = [_as_row(place, Statements(), now) for place, (_, now) in moved.items()]
        self._db.upsert(channels, rows, update=["private"])
        return moved

    def _rows(self, places: Iterable[tuple[str, str]]) -> dict[Place, Row[Any]]:
        by_team = defaultdict(list)
        for team_id, channel_id in places:
            by_team[team_id].append(channel_id)
        return {
            Place(team_id, row.channel_id): row
            for team_id, ids in by_team.items()
            for batch in batched(ids)
            for row in self._db.rows(_SOME, {"team": team_id, "ids": batch})
        }

    def _unheard_of(self, places: Collection[tuple[str, str]]) -> dict[tuple[str, str], Channel]:
        teams = {team_id for team_id, _ in places}
        private = {team: self.defaults.hides_undescribed(team_describes=self.describes(team)) for team in teams}
        return {place: Channel(private=private[place[0]]) for place in places}

    def get(self, places: Collection[tuple[str, str]]) -> dict[tuple[str, str], Channel]:
        """Of every one of them, described or not."""
        found: dict[tuple[str, str], Channel] = {place: _as_channel(row) for place, row in self._rows(places).items()}
        return found | self._unheard_of(set(places) - found.keys())

    def note(self, places: Collection[tuple[str, str]]) -> None:
        """Gives a row to each that has none."""
        new = self._unheard_of(set(places) - self._rows(places).keys())
        self._db.upsert(channels, [_as_row(Place(*place), Statements(), each) for place, each in new.items()], [])

    def undescribed(self) -> list[Place]:
        """Those that hold documents, and that no event has described."""
        return [Place(*row) for row in self._db.rows(_UNDESCRIBED)]

    def hidden(self, team_id: str | None = None) -> list[Place]:
        """Those of the `undescribed` that are private for it."""
        rows = self._db.rows(_HIDDEN) if team_id is None else self._db.rows(_HIDDEN_OF_TEAM, {"team": team_id})
        return [Place(*row) for row in rows]

    def of_team(self, team_id: str) -> dict[str, Channel]:
        """Those that exist, and of which the lake still tells."""
        joined = select(members.c.channel_id).where(members.c.team_id == team_id)
        told = channels.c.described | channels.c.name.is_not(None) | channels.c.channel_id.in_(joined)
        query = select(channels).where(channels.c.team_id == team_id, ~channels.c.deleted, ~channels.c.erased)
        rows = self._db.rows(query.where(told | exists().where(_ITS_VERSIONS)))
        return {row.channel_id: _as_channel(row) for row in rows}

    def with_parts(self, team_id: str, channel_id: str) -> list[str]:
        return [channel_id, *parts_of(self._db, team_id, channel_id)]

    def count_members(self, team_id: str) -> dict[str, int]:
        query = select(members.c.channel_id, func.count()).join_from(members, channels, OF_THE_MEMBER)
        current = members.c.team_id == team_id, members.c.present, members.c.rank > channels.c.ended
        return dict(self._db.rows(query.where(*current).group_by(members.c.channel_id)))

    def count_messages(self, team_id: str, *conditions: Any) -> dict[str, int]:
        theirs = documents.c.team_id == team_id, documents.c.kind == "message", documents.c.state.is_not(None)
        query = select(documents.c.channel_id, func.count()).where(*theirs, *conditions)
        return dict(self._db.rows(query.group_by(documents.c.channel_id)))

    def names(self, places: Iterable[tuple[str, str]]) -> dict[tuple[str, str | None], str]:
        return {place: row.name for place, row in self._rows(places).items() if row.name}

    def one(self, team_id: str, channel_id: str | None) -> Channel:
        return self.get([(team_id, channel_id)])[team_id, channel_id] if channel_id else OPEN

    def members_of(self, team_id: str, channel_ids: Collection[str]) -> dict[str, dict[str, int]]:
        """Of each channel, its members, and when each was last said to be one."""
        query = select(members).where(members.c.team_id == team_id, members.c.present)
        found: dict[str, dict[str, int]] = {name: {} for name in channel_ids}
        for row in self._db.among(query, members.c.channel_id, channel_ids):
            found[row.channel_id][row.user_id] = time_of(row.rank)
        return found

    def apply(self, changes: Sequence[ChannelChange], *, anew: bool = False) -> Moved:
        """The changes come in the order of their capture. With `anew` they are all that is known of their channels."""
        with self._db.write():
            places = {Place(change.team_id, change.channel_id) for change in changes}
            self.note(places)
            rows = self._rows(places)
            if anew:
                theirs = (members.c.team_id == bindparam("team")) & (members.c.channel_id == bindparam("channel"))
                self._db.change(delete(members).where(theirs), [{"team": a, "channel": b} for a, b in places])
            self._apply_to_members([change for change in changes if change.of_members])
            folded: dict[Place, Statements] = {}
            for change in (each for each in changes if not each.of_members):
                place = Place(change.team_id, change.channel_id)
                known = folded.get(place) or Statements.from_json({} if anew else rows[place].statements)
                folded[place] = known.joined(change)
            moved = {place: (was := _as_channel(rows[place]), _after(was, each)) for place, each in folded.items()}
            written = [_as_row(place, each, moved[place][1]) for place, each in folded.items()]
            self._db.upsert(channels, written, update=sorted(set(channels.c.keys()) - {*Place._fields, "kept_open"}))
        return {place: (was, now) for place, (was, now) in moved.items() if was != now}

    def _apply_to_members(self, changes: Sequence[ChannelChange]) -> None:
        keys = {(each.team_id, user_id, each.channel_id) for each in changes for user_id in each.users}
        standing: dict[tuple[str, str, str], Statement] = {}
        for batch in batched(sorted(keys), 200):
            # Not by pairs, for which SQLite would read the whole table.
            chosen = (column.in_(set(ids)) for column, ids in zip(members.c, zip(*batch, strict=True), strict=False))
            standing |= {row[:3]: Statement(*row[3:]) for row in self._db.rows(select(members).where(*chosen))}
        for change in changes:
            joins = change.effect == "join"
            for key in ((change.team_id, user_id, change.channel_id) for user_id in change.users):
                standing[key] = latest(standing.get(key), change, joins, narrows=not joins)
        self._db.upsert(members, [dict(zip(members.c.keys(), (*key, *standing[key]), strict=True)) for key in keys])

    def begin_relabelling(self, places: Collection[Place]) -> None:
        for batch in batched(places, 500):
            chosen = tuple_(channels.c.team_id, channels.c.channel_id).in_(batch)
            self._db.change(update(channels).where(chosen).values(relabelling=True))
        self.end_relabelling()

    def end_relabelling(self) -> None:
        """Of the channels that have no removal left."""
        if self._db.rows(select(channels.c.team_id).where(channels.c.relabelling).limit(1)):
            left = exists().where(_ITS_VERSIONS, work.c.document == versions.c.document, work.c.target == WITHDRAW)
            self._db.change(update(channels).where(channels.c.relabelling, ~left).values(relabelling=False))

    def documents_to_relabel(self) -> int:
        """Those that users' own readers may still find, though their channel is private or deleted."""
        restricts = exists().where(_OF_ITS_CHANNEL, channels.c.ended != "") | IN_PRIVATE_CHANNEL
        return int(self._db.value(select(func.count()).select_from(work).where(_WITHDRAWING, restricts)))

    def erase(self, team_id: str, channel_id: str | None) -> None:
        """Until `forget_erased`, a private channel stays so, since the indexes may still hold its rows."""

        def chosen(table: Table) -> list[Any]:
            return [table.c.team_id == team_id, *([table.c.channel_id == channel_id] if channel_id else [])]

        self._db.change(delete(members).where(*chosen(members)))
        self._db.change(update(channels).where(*chosen(channels)).values(**_ERASED))

    def forget_erased(self) -> None:
        with self._db.write():
            # Messages that came meanwhile still need their channel's row.
            named = self._db.rows(select(*channels.primary_key).where(channels.c.erased, exists().where(_ITS_VERSIONS)))
            self._db.change(delete(channels).where(channels.c.erased))
            self.note([Place(*row) for row in named])

    def private_ones(self, team_id: str, channel_id: str | None) -> list[str]:
        chosen = [channels.c.channel_id == channel_id] if channel_id else []
        query = select(channels.c.channel_id).where(channels.c.team_id == team_id, *chosen)
        return self._db.values(query.where(channels.c.private, channels.c.described))

    def erase_member(self, team_id: str, user_id: str, channel_id: str | None) -> None:
        chosen = [members.c.channel_id == channel_id] if channel_id else []
        self._db.change(delete(members).where(members.c.team_id == team_id, members.c.user_id == user_id, *chosen))


def parts_of(database: Database, team_id: str, channel_id: str) -> list[str]:
    if not may_have_parts(channel_id):
        return []
    alike = channels.c.channel_id.startswith(channel_id + PART, autoescape=True)
    found = database.values(select(channels.c.channel_id).where(channels.c.team_id == team_id, alike))
    # SQLite's LIKE ignores case.
    return sorted(each for each in found if whole_of(each) == channel_id)


def in_ended_channel() -> Any:
    """A condition on documents: its channel was deleted, and its own removal is still to come."""
    removing = exists().where(_WITHDRAWING)
    return exists().where(_OF_ITS_CHANNEL, channels.c.ended != "") & removing


def _as_channel(row: Row[Any]) -> Channel:
    return Channel(**{name: getattr(row, name) for name in vars(OPEN)})


def _after(was: Channel, statements: Statements) -> Channel:
    now = statements.channel()
    return replace(now, private=now.private if now.described else was.private, relabelling=was.relabelling)


def _as_row(place: Place, statements: Statements, channel: Channel) -> dict[str, Any]:
    return {**place._asdict(), **vars(channel), "statements": statements.facts, "kept_open": False, "erased": False}
