"""What the API answers. A field that a later server adds is passed over."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, Self

Kind = Literal["message", "doc", "media"]
_TIMES = ("created_at", "sent_at", "updated_at")
_LISTS_OF_MATCHES = ("before", "after", "messages", "evidence", "citations")


@dataclass(frozen=True)
class _Answer:
    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        known = {each.name: values[each.name] for each in fields(cls) if values.get(each.name) is not None}
        known |= {name: datetime.fromisoformat(known[name]) for name in _TIMES if name in known}
        lists = (name for name in _LISTS_OF_MATCHES if isinstance(known.get(name), list))
        return cls(**known | {name: [Match.from_json(each) for each in known[name]] for name in lists})


@dataclass(frozen=True, kw_only=True)
class Step(_Answer):
    """One hop through the graph: the document that it leaves, and the name, link or reply that it follows."""

    source_id: str
    kind: Kind
    way: str
    through: str


@dataclass(frozen=True, kw_only=True)
class Match(_Answer):
    score: float
    source_id: str
    source_type: str
    source_ref: str
    kind: Kind
    snippet: str
    """Empty for a confidential chunk."""
    visibility: str
    created_at: datetime
    title: str | None = None
    section: str | None = None
    page: int | None = None
    url: str | None = None
    artifact: str | None = None
    highlights: list[list[int]] = field(default_factory=list)
    via: Literal["search", "graph", "context"] = "search"
    path: list[Step] | None = None
    user_id: str | None = None
    agent_id: str | None = None
    author_name: str | None = None
    author_kind: str | None = None
    channel_id: str | None = None
    channel_name: str | None = None
    project_id: str | None = None
    thread_id: str | None = None
    reply_to: str | None = None
    sent_at: datetime | None = None
    tags: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    relevance: float | None = None
    features: dict[str, dict[str, float]] | None = None
    before: list["Match"] = field(default_factory=list)
    after: list["Match"] = field(default_factory=list)

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        path = [Step.from_json(step) for step in values.get("path") or ()]
        return super().from_json(values | {"path": path or None})


class Matches(list[Match]):
    """One page of a search, which is also the list of its matches."""

    def __init__(self, matches: Iterable[Match] = (), warnings: Iterable[str] = (), more: bool = False) -> None:
        super().__init__(matches)
        self.warnings = list(warnings)
        self.more = more

    @property
    def matches(self) -> list[Match]:
        return list(self)

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        return cls(map(Match.from_json, values["matches"]), values.get("warnings", ()), values.get("more", False))


@dataclass(frozen=True, kw_only=True)
class Outcome(_Answer):
    """What became of one event."""

    outcome: Literal["accepted", "duplicate", "ignored", "erased", "refused"]
    event_id: str | None = None
    status: int = 202
    detail: str | None = None
    """Why it was refused."""
    field: str | None = None


class Outcomes(list[Outcome]):
    """One for each event, in the order of the events."""

    @property
    def refused(self) -> dict[int, Outcome]:
        """Those of the events that were not stored, by their place, counted from 0."""
        return {place: each for place, each in enumerate(self) if each.outcome == "refused"}


@dataclass(frozen=True, kw_only=True)
class DocumentState(_Answer):
    """As it is once the request is durable. Indexing follows."""

    source_id: str
    team_id: str
    kind: Kind
    status: Literal["Pending", "Processing", "Indexed", "Skipped", "Failed", "Deleted"]
    updated_at: datetime
    stage: str | None = None
    percent: int = 0
    reason: str | None = None
    chunks: int = 0
    visibility: str | None = None
    title: str | None = None


@dataclass(frozen=True, kw_only=True)
class Channel(_Answer):
    channel_id: str
    name: str | None = None
    private: bool
    described: bool
    members: int
    messages: int


@dataclass(frozen=True, kw_only=True)
class Messages(_Answer):
    """One page, in the order sent. Give `next` or `previous` as the `cursor` of another; None is the end."""

    messages: list[Match]
    next: str | None = None
    previous: str | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Expert(_Answer):
    user_id: str
    name: str | None = None
    score: float
    evidence: list[Match]


@dataclass(frozen=True, kw_only=True)
class Answer(_Answer):
    answer: str
    """Plain text, in which [1] is the first of `citations`."""
    citations: list[Match]
    answered: bool
    """False when the sources do not say."""
    generated: bool
    """Whether a model wrote it. If not, it is quotes."""
    query: str
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Passage(_Answer):
    chunk_index: int
    text: str
    section: str | None = None
    page: int | None = None


@dataclass(frozen=True, kw_only=True)
class Document:
    """All that the index holds of its own text, which of a confidential one is nothing."""

    source_id: str
    passages: list[Passage]

    @property
    def text(self) -> str:
        return "\n\n".join(each.text for each in self.passages)
