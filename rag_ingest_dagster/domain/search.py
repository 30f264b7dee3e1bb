"""What a search may match."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from rag_ingest_dagster.domain.chunks import IngestChunk, said_at
from rag_ingest_dagster.domain.clock import to_micros
from rag_ingest_dagster.domain.conversations import SYSTEM
from rag_ingest_dagster.domain.labels import Scalar, listed, metadata_term, metadata_terms
from rag_ingest_dagster.domain.readers import ChannelFilter
from rag_ingest_dagster.domain.visibility import PUBLIC

Ids = str | tuple[str, ...] | None
"""One value, or any of several. Unlike None, an empty tuple matches nothing."""

ID_FILTERS = (
    *("project_id", "channel_id", "collection", "owner_type", "owner_id"),
    *("user_id", "thread_id", "source_id", "kind"),
)


@dataclass(frozen=True)
class SearchFilter:
    """All given conditions must hold; a tuple is met by any one of its values. No visibility matches nothing."""

    team_id: str
    visibilities: tuple[str, ...] = (PUBLIC,)
    project_id: Ids = None
    channel_id: Ids = None
    source_types: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    collection: Ids = None
    owner_type: Ids = None
    owner_id: Ids = None
    since: datetime | None = None
    until: datetime | None = None
    """Both ends count, and both go by `said_at`."""
    document_ids: tuple[str, ...] = ()
    """Values of `DocumentKey.id`."""
    user_id: Ids = None
    thread_id: Ids = None
    """Also matches the message that opens the thread."""
    source_id: Ids = None
    kind: Ids = None
    all_tags: tuple[str, ...] = ()
    """Met only by all of its values."""
    metadata: Mapping[str, Scalar | tuple[Scalar, ...]] = field(default_factory=dict, hash=False)
    """Each key must have one of its values."""
    exclude_system: bool = False
    phrases: tuple[str, ...] = ()
    """A store may leave out the rows that lack one of these. The caller looks for them in the rest."""
    channels: ChannelFilter | None = None
    """Set from the ledger when a search is made. The rows that a store gives are checked there again."""

    @property
    def ids(self) -> dict[str, list[str]]:
        """The given id filters, by column."""
        return {name: listed(value) for name in ID_FILTERS if (value := getattr(self, name)) is not None}

    @property
    def metadata_terms(self) -> list[set[str]]:
        """A row must have one term of each set."""
        return [{metadata_term(key, each) for each in listed(values)} for key, values in self.metadata.items()]

    @property
    def matches_nothing(self) -> bool:
        if self.channels and self.channels.only_in == frozenset():
            return True
        return not (self.visibilities and all(self.ids.values()) and all(self.metadata_terms))

    def admits(self, chunk: IngestChunk) -> bool:
        """What a store decides of a row, but for `phrases`."""
        time = to_micros(said_at(chunk))
        opens = chunk.kind == "message" and chunk.source_id in self.ids.get("thread_id", ())
        return (
            chunk.team_id == self.team_id
            and chunk.visibility in self.visibilities
            and (not self.channels or self.channels.admits(chunk.visibility, chunk.channel_id))
            and all(getattr(chunk, name) in ids or (opens and name == "thread_id") for name, ids in self.ids.items())
            and (not self.source_types or chunk.source_type in self.source_types)
            and (not self.document_ids or chunk.key.id in self.document_ids)
            and (not self.tags or not set(self.tags).isdisjoint(chunk.tags))
            and set(self.all_tags) <= set(chunk.tags)
            and (not self.since or time >= to_micros(self.since))
            and (not self.until or time <= to_micros(self.until))
            and all(not wanted.isdisjoint(metadata_terms(chunk.metadata)) for wanted in self.metadata_terms)
            and not (self.exclude_system and chunk.author_kind == SYSTEM)
        )
