"""What a channel now is, given its events. Each fact goes to its latest statement, so no order of events matters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, PUBLIC

ChannelEffect = Literal["create", "update", "delete", "join", "leave"]

# Makes every time from the year 1 on positive, so that its digits sort as it does.
_TIME_SHIFT = 10**17
_DIGITS = 19


def rank(order: tuple[int, bool, int, int, int]) -> str:
    """A version's `order` as text that sorts alike in every database."""
    time, wins_ties, *place = order
    return f"{time + _TIME_SHIFT:0{_DIGITS}d}{wins_ties:d}" + "".join(f"{each:0{_DIGITS}d}" for each in place)


def time_of(ranked: str) -> int:
    return int(ranked[:_DIGITS] or 0) - _TIME_SHIFT


@dataclass(frozen=True)
class ChannelChange:
    team_id: str
    channel_id: str
    effect: ChannelEffect
    occurred_at: int
    place: tuple[int, int, int] | None = None
    """Of an event with no time of its own. A whole file shares one time of arrival, so only this breaks a tie."""
    name: str | None = None
    private: bool | None = None
    users: tuple[str, ...] = ()

    @property
    def of_members(self) -> bool:
        return self.effect in ("join", "leave")

    def rank(self, *, narrows: bool) -> str:
        """At equal times the narrower statement wins."""
        return rank((self.occurred_at, narrows and not self.place, *(self.place or (0, 0, 0))))


@dataclass(frozen=True)
class Statements:
    """Of each fact about one channel, the rank of the latest statement, and what that said."""

    latest: Mapping[str, list[Any]] = field(default_factory=dict)

    def joined(self, change: ChannelChange) -> "Statements":
        said: dict[str, Any] = {"name": change.name, "private": change.private}
        said |= {change.effect: True} if change.effect in ("create", "delete") else {}
        latest = dict(self.latest)
        for fact, value in said.items():
            if value is not None:
                new = [change.rank(narrows=value is True and fact != "create"), value]
                latest[fact] = max(new, latest.get(fact, new))
        return replace(self, latest=latest)

    def channel(self) -> "Channel":
        (_, name), (_, private), (created, _), (ended, _) = (
            self.latest.get(fact, ["", None]) for fact in ("name", "private", "create", "delete")
        )
        if private is None and created:
            private = False
        return Channel(name=name, private=private, deleted=bool(ended) and ended >= created, ended=ended)


@dataclass(frozen=True, kw_only=True)
class Channel:
    name: str | None = None
    private: bool | None = False
    """None where no event has said. The ledger then puts the installation's default in its place."""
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
