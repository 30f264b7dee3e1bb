"""What every kind of profile gives back."""

from dataclasses import dataclass

from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.domain.text import Block


@dataclass(frozen=True)
class Profile:
    artifact: str
    """Marks the profile's chunks as generated."""
    blocks: tuple[Block, ...]


class ProfileError(IngestError):
    """A profile could not be made. Its document is indexed without it."""
