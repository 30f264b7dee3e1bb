"""What a channel now is, given its events. Each fact goes to its latest statement, so no order of events matters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from rag_ingest_dagster.domain.clock import earliest_time
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, PUBLIC

ChannelEffect = Literal["create", "update", "delete", "join", "leave"]

# Makes every time from the year 1 on positive, so that its digits sort as it does.
_TIME_SHIFT = 10**17
_DIGITS = 19
_MOST_NAMED = 10

HOW_TO_DESCRIBE = "send a channel.created or channel.updated event that says whether each is private"


def some_names(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def rank(order: tuple[int, bool, int, int, int]) -> str:
    """A version's `order` as text that sorts alike in every database."""
    time, wins_ties, *place = order
    return f"{time + _TIME_SHIFT:0{_DIGITS}d}{wins_ties:d}" + "".join(f"{each:0{_DIGITS}d}" for each in place)


def time_of(ranked: str) -> int:
    return int(ranked[:_DIGITS] or 0) - _TIME_SHIFT


class Change:
    """Of a channel or a user."""

    occurred_at: int
    place: tuple[int, int, int] | None
    """Of an event with no time of its own. A whole file shares one time of arrival, so only this breaks a tie."""
    ahead: int | None
    """By how much its event was dated after its arrival."""

    def rank(self, *, narrows: bool) -> str:
        """At equal times the narrower statement wins."""
        return rank((self.occurred_at, narrows and not self.place, *(self.place or (0, 0, 0))))


@dataclass(frozen=True)
class ChannelChange(Change):
    team_id: str
    channel_id: str
    effect: ChannelEffect
    occurred_at: int
    place: tuple[int, int, int] | None = None
    ahead: int | None = None
    name: str | None = None
    private: bool | None = None
    users: tuple[str, ...] = ()

    @property
    def of_members(self) -> bool:
        return self.effect in ("join", "leave")

    @property
    def takes_away(self) -> bool:
        return self.effect in ("delete", "leave") or bool(self.private)


class Statement(NamedTuple):
    rank: str
    value: Any
    yields_to: str | None = None
    """Of a widening that was dated ahead, and so has no known time: a removal above this rank replaces it."""

    def gives_way(self, removal_rank: str) -> bool:
        return self.yields_to is not None and removal_rank > self.yields_to


def latest(standing: Statement | None, change: Change, value: Any, *, narrows: bool) -> Statement:
    """What holds once the change has said that value. Changes come in the order of their capture."""
    new = Statement(change.rank(narrows=narrows), value)
    if standing and new[:2] <= standing[:2] and not (narrows and standing.gives_way(new.rank)):
        return standing
    if narrows or not change.ahead:
        return new
    earliest = rank((max(earliest_time(change.occurred_at, change.ahead), -_TIME_SHIFT), False, 0, 0, 0))
    return new._replace(yields_to=max(earliest, standing.yields_to or standing.rank) if standing else earliest)


@dataclass(frozen=True)
class Statements:
    """Of each fact about one channel, the latest statement."""

    facts: Mapping[str, Statement] = field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: Mapping[str, list[Any]]) -> "Statements":
        return cls({fact: Statement(*each) for fact, each in stored.items()})

    def joined(self, change: ChannelChange) -> "Statements":
        said: dict[str, Any] = {"name": change.name, "private": change.private}
        said |= {change.effect: True} if change.effect in ("create", "delete") else {}
        facts = dict(self.facts)
        for fact, value in said.items():
            if value is not None:
                facts[fact] = latest(facts.get(fact), change, value, narrows=value is True and fact != "create")
        if change.effect == "delete" and (made := facts.get("create")) and made.gives_way(change.rank(narrows=True)):
            facts["create"] = Statement(str(made.yields_to), True)
        return Statements(facts)

    def channel(self) -> "Channel":
        """One that is not `described` is open here. The ledger knows what its team makes of that."""
        name, private, created, ended = (
            self.facts.get(fact, Statement("", None)) for fact in ("name", "private", "create", "delete")
        )
        return Channel(
            name=name.value,
            private=bool(private.value),
            described=bool(private.rank or created.rank),
            deleted=bool(ended.rank) and ended.rank >= created.rank,
            ended=ended.rank,
        )


@dataclass(frozen=True, kw_only=True)
class Channel:
    name: str | None = None
    private: bool = False
    described: bool = False
    """Whether an event has created it, or said if it is private."""
    deleted: bool = False
    ended: str = ""
    """The rank of its latest delete. Nothing from before that counts, even if it was created again."""
    relabelling: bool = False
    """Whether the indexes may still hold rows that it now rules out."""

    @property
    def restricts(self) -> bool:
        return bool(self.private or self.ended)

    @property
    def ended_at(self) -> int:
        return time_of(self.ended)

    def holds(self, order: tuple[int, bool, int, int, int]) -> bool:
        """Whether a version of that order counts."""
        return not self.ended or (not self.deleted and rank(order) > self.ended)

    def stores(self, visibility: str) -> str:
        """Users' own readers filter by visibility, so what is restricted is never stored as public."""
        return CHANNEL_MEMBERS if self.private and visibility == PUBLIC else visibility


OPEN = Channel()
