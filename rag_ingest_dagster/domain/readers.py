"""What one caller may read. The ledger's `Reach.condition` and a store's `ChannelFilter` restate this rule."""

from dataclasses import dataclass

from rag_ingest_dagster.domain.channels import Channel
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, PUBLIC


@dataclass(frozen=True)
class Reader:
    team_id: str
    visibilities: tuple[str, ...] = (PUBLIC,)
    user_id: str | None = None
    """With one, a private channel is closed unless that user is in it."""
    may_join: bool = True
    """False for a token that was not issued for `channel-members`, and gains nothing by naming a member."""
    outsider: bool = False
    """Every private channel is closed to it, whatever label a document there has."""

    def reads(self, visibility: str, channel: Channel, *, member: bool) -> bool:
        """By what the channel now is, since a row may not have been relabelled yet."""
        label = channel.stores(visibility)
        if self.outsider and channel.private:
            return False
        if self.user_id is None or not channel.private:
            return label in self.visibilities
        return member and (label in self.visibilities or (label == CHANNEL_MEMBERS and self.may_join))


@dataclass(frozen=True)
class ChannelFilter:
    """Narrows a search's visibilities, channel by channel."""

    closed: frozenset[str] = frozenset()
    """Nothing of these matches."""
    not_public: frozenset[str] = frozenset()
    """A row of these that is still labelled `public` does not match."""
    joined: frozenset[str] | None = None
    """If given, `channel-members` matches only in these."""
    only_in: frozenset[str] | None = None
    """If given, nothing outside these matches."""

    def admits(self, visibility: str, channel_id: str | None) -> bool:
        return not (
            channel_id in self.closed
            or (self.only_in is not None and channel_id not in self.only_in)
            or (visibility == PUBLIC and channel_id in self.not_public)
            or (visibility == CHANNEL_MEMBERS and self.joined is not None and channel_id not in self.joined)
        )
