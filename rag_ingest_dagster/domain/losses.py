"""What stays closed because the lake lost a file, which may have held a delete or a narrower label."""

from collections.abc import Sequence
from dataclasses import dataclass

from rag_ingest_dagster.domain.erasure import team_subject
from rag_ingest_dagster.domain.versions import Version


@dataclass(frozen=True)
class Loss:
    path: str
    checksum: str
    accepted_at: int
    teams: Sequence[str] | None = None
    """The subjects of those that it closes whole. None is every team."""
    documents: Sequence[str] = ()

    def closes_team(self, team_id: str) -> bool:
        return self.teams is None or team_subject(team_id) in self.teams

    def closes(self, versions: Sequence[Version]) -> bool:
        """A document opens again with a later version that names its visibility."""
        if not any(each.receipt <= self.accepted_at for each in versions):
            return False
        if any(each.receipt > self.accepted_at and each.visibility and each.via == "event" for each in versions):
            return False
        return self.closes_team(versions[0].key.team_id) or versions[0].key.id in self.documents
