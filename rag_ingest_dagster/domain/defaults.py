"""Who may read what no event has labelled. The lake keeps this, so a process without the settings opens nothing."""

from dataclasses import dataclass
from typing import Literal

from rag_ingest_dagster.domain.media import DEFAULT_DISK
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL, PUBLIC

UnknownChannels = Literal["auto", "open", "private"]


@dataclass(frozen=True)
class Defaults:
    unknown_channels: UnknownChannels = "auto"
    bucket_visibility: str | None = None
    external_bucket: bool = False

    def hides_undescribed(self, *, team_describes: bool, kept_open: bool = False) -> bool:
        """Whether a channel that no event has described is private."""
        if self.unknown_channels == "auto":
            return team_describes and not kept_open
        return self.unknown_channels == "private"

    def bound_of(self, finding: Version) -> str:
        """The widest label for an object that no event claims, whatever it was given when it was found."""
        external = self.external_bucket or (finding.media is not None and finding.media.disk != DEFAULT_DISK)
        return self.bucket_visibility or (CONFIDENTIAL if finding.notified and external else PUBLIC)
