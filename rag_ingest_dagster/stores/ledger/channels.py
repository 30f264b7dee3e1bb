"""Each channel's folded state, and its members."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row, Table, bindparam, delete, exists, false, func, select, tuple_, update

from rag_ingest_dagster.domain.channels import OPEN, Channel, ChannelChange, Statements, rank
from rag_ingest_dagster.domain.work import WITHDRAW
from rag_ingest_dagster.stores.ledger.database import Database, batched
from rag_ingest_dagster.stores.ledger.facts import Facts
from rag_ingest_dagster.stores.ledger.schema import channels, documents, members, versions, work

_UNKNOWN_ARE_PRIVATE = "unknown_channels_are_private"
_UNDESCRIBED = {False: OPEN, True: Channel(private=True)}

_SOME = select(channels).where(
    channels.c.team_id == bindparam("team"), channels.c.channel_id.in_(bindparam("ids", expanding=True))
)
_OF_ITS_CHANNEL = (channels.c.team_id == documents.c.team_id) & (channels.c.channel_id == documents.c.channel_id)
_WITHDRAWING = (work.c.target == WITHDRAW) & (work.c.document == documents.c.id)


class Place(NamedTuple):
    team_id: str
    channel_id: str


class Channels:
    def __init__(self, database: Database, facts: Facts) -> None:
        self._db = database
        self._facts = facts

    @property
    def unknown_are_private(self) -> bool:
        """Kept here, so that a process which lacks the setting opens nothing."""
        return bool(self._facts.get(_UNKNOWN_ARE_PRIVATE))

    def take_unknown_as(self, *, private: bool) -> None:
        self._facts.set(_UNKNOWN_ARE_PRIVATE, private)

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

    def get(self, places: Collection[tuple[str, str]]) -> dict[tuple[str, str], Channel]:
        """Of every one of them, described or not."""
        found: dict[tuple[str, str], Row[Any] | None] = dict.fromkeys(places) | self._rows(places)
        default = any(row is None or row.private is None for row in found.values()) and self.unknown_are_private
        return {place: _as_channel(row, default) if row else _UNDESCRIBED[default] for place, row in found.items()}

    def names(self, places: Iterable[tuple[str, str]]) -> dict[tuple[str, str | None], str]:
        return {place: row.name for place, row in self._rows(places).items() if row.name}

    def one(self, team_id: str, channel_id: str | None) -> Channel:
        return self.get([(team_id, channel_id)])[team_id, channel_id] if channel_id else OPEN

    def members_of(self, team_id: str, channel_ids: Iterable[str]) -> dict[str, set[str]]:
        query = select(members.c.channel_id, members.c.user_id).where(members.c.team_id == team_id, members.c.present)
        found = defaultdict(set)
        for batch in batched(channel_ids):
            for channel_id, user_id in self._db.rows(query.where(members.c.channel_id.in_(batch))):
                found[channel_id].add(user_id)
        return found

    def described_since(self, team_id: str, channel_id: str, time: int) -> bool:
        """Whether an event after that time has said if the channel is private."""
        row = self._rows([(team_id, channel_id)]).get(Place(team_id, channel_id))
        return bool(row and row.statements.get("private", [""])[0] >= rank((time + 1, False, 0, 0, 0)))

    def apply(self, changes: Sequence[ChannelChange]) -> dict[Place, tuple[Channel, Channel]]:
        """Gives each channel that changed, as it was and as it is."""
        with self._db.write():
            self._apply_to_members([change for change in changes if change.of_members])
            stated = [change for change in changes if not change.of_members]
            places = {Place(change.team_id, change.channel_id) for change in stated}
            before, rows = self.get(places), self._rows(places)
            folded = {place: Statements(rows[place].statements if place in rows else {}) for place in places}
            for change in stated:
                place = Place(change.team_id, change.channel_id)
                folded[place] = folded[place].joined(change)
            self._db.upsert(channels, [_as_row(place, each, before[place]) for place, each in folded.items()])
            after = self.get(places)
        return {place: (before[place], after[place]) for place in places if before[place] != after[place]}

    def _apply_to_members(self, changes: Sequence[ChannelChange]) -> None:
        latest: dict[tuple[str, str, str], tuple[str, bool]] = {}
        for change in changes:
            said = change.rank(narrows=change.effect == "leave"), change.effect == "join"
            for key in ((change.team_id, user_id, change.channel_id) for user_id in change.users):
                latest[key] = max(said, latest.get(key, said))
        insert = self._db.insert(members)
        newer = insert.on_conflict_do_update(
            index_elements=members.primary_key.columns,
            set_={"rank": insert.excluded.rank, "present": insert.excluded.present},
            where=members.c.rank < insert.excluded.rank,
        )
        rows = [dict(zip(members.c.keys(), (*key, *said), strict=True)) for key, said in latest.items()]
        self._db.change(newer, rows)

    def begin_relabelling(self, places: Collection[Place]) -> None:
        for batch in batched(places, 500):
            chosen = tuple_(channels.c.team_id, channels.c.channel_id).in_(batch)
            self._db.change(update(channels).where(chosen).values(relabelling=True))
        self.end_relabelling()

    def end_relabelling(self) -> None:
        """Of the channels that have no removal left."""
        if self._db.rows(select(channels.c.team_id).where(channels.c.relabelling).limit(1)):
            theirs = (versions.c.team_id == channels.c.team_id) & (versions.c.channel_id == channels.c.channel_id)
            left = exists().where(theirs, work.c.document == versions.c.document, work.c.target == WITHDRAW)
            self._db.change(update(channels).where(channels.c.relabelling, ~left).values(relabelling=False))

    def documents_to_relabel(self) -> int:
        """Those that users' own readers may still find, though their channel is private or deleted."""
        restricts = exists().where(_OF_ITS_CHANNEL, channels.c.ended != "") | in_private_channel(self)
        return int(self._db.value(select(func.count()).select_from(work).where(_WITHDRAWING, restricts)))

    def erase(self, team_id: str, channel_id: str | None) -> None:
        """Until `forget_erased`, a private channel stays so, since the indexes may still hold its rows."""

        def chosen(table: Table) -> list[Any]:
            return [table.c.team_id == team_id, *([table.c.channel_id == channel_id] if channel_id else [])]

        self._db.change(delete(members).where(*chosen(members)))
        self._db.change(update(channels).where(*chosen(channels)).values(name=None, statements={}, erased=True))

    def forget_erased(self) -> None:
        self._db.change(delete(channels).where(channels.c.erased))

    def private_ones(self, team_id: str, channel_id: str | None) -> list[str]:
        chosen = [channels.c.channel_id == channel_id] if channel_id else []
        query = select(channels.c.channel_id).where(channels.c.team_id == team_id, channels.c.private, *chosen)
        return self._db.values(query)

    def erase_member(self, team_id: str, user_id: str, channel_id: str | None) -> None:
        chosen = [members.c.channel_id == channel_id] if channel_id else []
        self._db.change(delete(members).where(members.c.team_id == team_id, members.c.user_id == user_id, *chosen))


def in_private_channel(known: Channels) -> Any:
    """A condition on documents."""
    if known.unknown_are_private:
        return documents.c.channel_id.is_not(None) & ~exists().where(_OF_ITS_CHANNEL, channels.c.private == false())
    return exists().where(_OF_ITS_CHANNEL, channels.c.private)


def in_ended_channel() -> Any:
    """A condition on documents: its channel was deleted, and its own removal is still to come."""
    removing = exists().where(_WITHDRAWING)
    return exists().where(_OF_ITS_CHANNEL, channels.c.ended != "") & removing


def _as_channel(row: Row[Any], default: bool) -> Channel:
    private = default if row.private is None else row.private
    return Channel(name=row.name, private=private, deleted=row.deleted, ended=row.ended, relabelling=row.relabelling)


def _as_row(place: Place, statements: Statements, before: Channel) -> dict[str, Any]:
    folded = vars(statements.channel()) | {"relabelling": before.relabelling}
    return {**place._asdict(), **folded, "statements": statements.latest, "erased": False}
