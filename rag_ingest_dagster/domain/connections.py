"""A connection to a chat service, the channels that it follows, and how far it has come."""

from collections.abc import Mapping
from dataclasses import dataclass, field

PART = "/$"
"""Joins a Matrix room's id and that of the event with which a stretch of it, with readers of its own, begins."""


def may_have_parts(channel_id: str) -> bool:
    return channel_id.startswith("!")


def whole_of(channel_id: str) -> str:
    """Filters, erasures and retention rules take a room with its parts, also once its connection is gone."""
    return channel_id.partition(PART)[0] if may_have_parts(channel_id) else channel_id


@dataclass(frozen=True)
class Connection:
    id: str
    kind: str
    team_id: str
    url: str | None
    token_env: str
    app_token_env: str | None
    """These two name variables. No secret is stored."""
    account_id: str = ""
    account_name: str = ""


@dataclass(frozen=True, kw_only=True)
class Followed:
    """One channel of a connection. The first two fields decide when it is closed, so the lake has them too."""

    part_of: str | None = None
    was_readable: bool = False
    name: str | None = None
    unreadable: str | None = None
    since: str | None = None
    """The service's mark, up to which all is captured."""
    page: str | None = None
    next_since: str | None = None
    """An unfinished reading goes on at `page`, and has captured all from there up to this mark."""
    has_all_new: bool = False
    """What is left of that reading can only hold late replies to older messages."""
    compared_at: int = 0
    compare_seconds: float = 0

    @property
    def has_history(self) -> bool:
        return not (self.part_of or self.unreadable)

    @property
    def is_behind(self) -> bool:
        return self.has_history and (self.since is None or (self.page is not None and not self.has_all_new))

    @property
    def is_closed(self) -> bool:
        return bool(self.was_readable and self.unreadable)


@dataclass(frozen=True, kw_only=True)
class Standing:
    """A time is 0 where that has never happened."""

    problems: Mapping[str, str] = field(default_factory=dict)
    """Why the last `pull` or `stream` failed."""
    revoked: bool = False
    failing_since: int = 0
    tried_at: int = 0
    pulled_at: int = 0
    """When the last whole catch-up began."""
    members_at: int = 0
    """The same for the comparison of users, channels and members."""
    heard_at: int = 0
    """When the live run last knew that it had missed nothing."""
    polls: bool = False
    gap_at: int = 0
    """When the live run came back after so long that the history is compared."""
