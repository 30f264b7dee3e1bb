"""What an agent reaches. Its token and its host's configuration decide that, and a tool's argument only narrows it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, CONFIDENTIAL, PUBLIC
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.metrics import Metrics


@dataclass(frozen=True)
class Agent:
    access: Access
    team_id: str | None
    """None for an admin whose address names no team. Then each call must."""
    metrics: Metrics | None = None

    def team(self, named: str | None) -> str:
        team_id = self.access.team(named or self.team_id)
        if self.team_id not in (None, team_id):
            raise Refusal(403, "team_id: this server is set up for another team", "team_id")
        return team_id

    def naming(self, visibilities: Sequence[str]) -> "Agent":
        """For one call. With no user, private channels open only where the call or the address names their label."""
        access = self.access
        if access.user_id is not None or access.token.admin or CHANNEL_MEMBERS in (*access.named, *visibilities):
            return self
        return replace(self, access=replace(access, outsider=True))

    def visibilities(self, team_id: str, named: Sequence[str]) -> list[str]:
        """Those to search. By default all that it may read, since a model cannot know which to ask for."""
        if not (reach := self.access.reach(team_id)):
            return list(named or [PUBLIC])
        given = reach.reader.visibilities
        if not given:
            self.access.require_visibilities([PUBLIC])
        joined = [CHANNEL_MEMBERS] if self.access.user_id else []
        if not set(named) <= {*given, *joined}:
            raise Refusal(403, f"filters.visibility: this server reaches only {', '.join(given)}", "filters.visibility")
        # A confidential chunk has no text, and would only take the place of one that has.
        return list(named or [each for each in given if each != CONFIDENTIAL] or given)
