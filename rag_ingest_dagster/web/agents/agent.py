"""What an agent reaches. Its token and its host's configuration decide that, and a tool's argument only narrows it."""

from dataclasses import dataclass, replace

from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, CONFIDENTIAL, PUBLIC
from rag_ingest_dagster.searching.requests import Filters
from rag_ingest_dagster.stores.ledger.reach import Reach
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.metrics import Metrics
from rag_ingest_dagster.web.searching import reach_of


@dataclass(frozen=True)
class Agent:
    access: Access
    team_id: str | None
    """None for an admin whose address names no team. Then each call must."""
    metrics: Metrics | None = None

    def in_team(self, named: str | None) -> "Agent":
        """For one call. With no user, private channels open only where the address names their label."""
        access, team_id = self.access, self.access.team(named or self.team_id)
        if self.team_id not in (None, team_id):
            raise Refusal(403, "team_id: this server is set up for another team", "team_id")
        if access.token.admin:
            # It is held to what the address names, as a team's token is.
            labels = access.named or (PUBLIC,)
            token = replace(access.token, team_id=team_id, visibilities=(*labels, CHANNEL_MEMBERS))
            access = replace(access, token=token, named=labels)
        outsider = access.user_id is None and CHANNEL_MEMBERS not in access.named
        return Agent(replace(access, outsider=outsider), team_id, self.metrics)

    def reach(self) -> Reach:
        return reach_of(self.access, self.team_id)

    def allowed(self, filters: Filters | None) -> Filters:
        """With the visibilities to search: by default all that it may read, since a model cannot know which to name."""
        filters, reach = filters or Filters.model_validate({}), self.reach()
        if not (given := reach.reader.visibilities):
            raise Refusal(
                403, f"this server reaches nothing; add as_user or visibility={CHANNEL_MEMBERS} to its address"
            )
        # A user's private channels need no naming, and the label would open more than those.
        named = [
            each for each in filters.visibility if each in given or each != CHANNEL_MEMBERS or reach.reader.outsider
        ]
        if not set(named) <= set(given):
            raise Refusal(403, f"filters.visibility: this server reaches only {', '.join(given)}", "filters.visibility")
        # A confidential chunk has no text, and would only take the place of one that has.
        labels = named or [each for each in given if each != CONFIDENTIAL] or list(given)
        return filters.model_copy(update={"visibility": labels})
