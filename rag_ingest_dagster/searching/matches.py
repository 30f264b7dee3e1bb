"""A search result, with the part of its chunk that is worth showing."""

from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from rag_ingest_dagster.domain.ids import Kind
from rag_ingest_dagster.domain.labels import Metadata, message_id_of
from rag_ingest_dagster.stores.vectors.protocol import Hit
from rag_ingest_dagster.text.keywords import query_words
from rag_ingest_dagster.text.words import findable, words

Via = Literal["search", "graph", "context"]
Way = Literal["name", "link", "reply", "topic", "project", "attachment"]
Span = tuple[int, int]

# Above the length of a chunk of the default size, which a caller that prompts a model wants whole.
SNIPPET_CHARACTERS = 1500
_LEAD_CHARACTERS = 100
# Shorter words are nearly all articles and prepositions, in any language that has spaces.
_SHORTEST_HIGHLIGHT = 4


class Step(NamedTuple):
    """One hop of a path: the document that it leaves, and what it goes through."""

    source_id: str
    kind: Kind
    way: Way
    through: str


class Feature(NamedTuple):
    value: float
    contribution: float
    """What it adds to the score's log-odds."""


@dataclass(frozen=True, kw_only=True)
class Match:
    score: float
    source_id: str
    source_type: str
    source_ref: str
    title: str | None
    snippet: str
    section: str | None
    page: int | None
    url: str | None
    kind: Kind
    visibility: str
    created_at: datetime
    artifact: str | None
    highlights: tuple[Span, ...] = ()
    """Starts and ends of the query's words within the snippet, in code points, in order and apart."""
    via: Via = "search"
    path: tuple[Step, ...] | None = None
    """How the graph led to it, from a match on."""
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
    tags: tuple[str, ...] = ()
    metadata: Metadata = field(default_factory=dict, hash=False)
    relevance: float | None = None
    """The reranker's word on how well it answers the query, from 0 to 1."""
    features: dict[str, Feature] | None = field(default=None, hash=False)
    """With `explain`, what its score is made of."""
    before: tuple["Match", ...] = ()
    after: tuple["Match", ...] = ()

    @property
    def message_id(self) -> str | None:
        """Of the message that it is, or whose voice note it is."""
        return message_id_of(self.kind, self.source_id, self.metadata)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "created_at": self.created_at.isoformat(),
            "sent_at": self.sent_at and self.sent_at.isoformat(),
            "highlights": [list(span) for span in self.highlights],
            "tags": list(self.tags),
            "path": self.path and [step._asdict() for step in self.path],
            "features": {name: each._asdict() for name, each in self.features.items()} if self.features else None,
            "before": [each.to_json() for each in self.before],
            "after": [each.to_json() for each in self.after],
        }


class Matches(list[Match]):
    """One page of a search, which is also the list of its matches."""

    def __init__(self, matches: Iterable[Match] = (), warnings: Iterable[str] = (), *, more: bool = False) -> None:
        super().__init__(matches)
        self.warnings = list(warnings)
        self.more = more
        self.degraded: str | None = None
        """The warning that a model could not be used, if one could not."""

    @property
    def matches(self) -> list[Match]:
        return list(self)

    def to_json(self) -> dict[str, Any]:
        return {"matches": [match.to_json() for match in self], "warnings": self.warnings, "more": self.more}


def telling_stems(query: str) -> set[str]:
    """The query's terms that are worth a highlight: all but its little words', unless it has no others."""
    terms = query_words(query, every=True)
    written = [query[word.start : word.end] for word in words(query)]
    telling = [word for word in written if not _is_little(word)]
    return {term for word in (telling if telling and len(written) > 2 else written) for term in terms[word.lower()]}


def _is_little(word: str) -> bool:
    return len(word) < _SHORTEST_HIGHLIGHT and word.isalpha() and word[-1].islower()


def to_match(hit: Hit, wanted: Set[str], via: Via) -> Match:
    chunk = hit.chunk.as_stored()
    snippet, highlights = _excerpt(chunk.text, wanted)
    return Match(
        score=hit.score,
        source_id=chunk.source_id,
        source_type=chunk.source_type,
        source_ref=chunk.source_ref,
        title=chunk.title,
        snippet=snippet,
        section=chunk.section,
        page=chunk.page,
        url=chunk.url,
        kind=chunk.kind,
        visibility=chunk.visibility,
        created_at=chunk.created_at,
        artifact=chunk.artifact,
        highlights=highlights,
        via=via,
        sent_at=chunk.sent_at,
        tags=tuple(chunk.tags),
        **chunk.provenance,
    )


def _excerpt(text: str, wanted: Set[str]) -> tuple[str, tuple[Span, ...]]:
    found = [(word.terms[0], word.start, word.end) for word in findable(text) if not wanted.isdisjoint(word.terms)]
    start, end = _window(text, found)
    lead = "…" if start else ""
    shift = len(lead) - start
    spans: list[Span] = []
    for _, first, last in found:
        if start <= first and last <= end:
            # Pairs of characters overlap, and so do a number and its groups.
            joined = spans.pop() if spans and first + shift <= spans[-1][1] else (first + shift, 0)
            spans.append((joined[0], max(joined[1], last + shift)))
    return lead + text[start:end] + ("…" if end < len(text) else ""), tuple(spans)


def _window(text: str, found: list[tuple[str, int, int]]) -> Span:
    """The stretch with the most different words of the query, cut at spaces where it has them."""
    if len(text) <= SNIPPET_CHARACTERS:
        return 0, len(text)
    inside: Counter[str] = Counter()
    best, anchor, ahead = 0, 0, 0
    for stem, first, _ in found:
        while ahead < len(found) and found[ahead][1] <= first + SNIPPET_CHARACTERS - 3 * _LEAD_CHARACTERS:
            inside[found[ahead][0]] += 1
            ahead += 1
        if len(inside) > best:
            best, anchor = len(inside), first
        inside[stem] -= 1
        if not inside[stem]:
            del inside[stem]
    start = max(0, min(anchor - _LEAD_CHARACTERS, len(text) - SNIPPET_CHARACTERS))
    end = start + SNIPPET_CHARACTERS
    if start:
        start = max(start, text.find(" ", start, start + _LEAD_CHARACTERS) + 1)
    if end < len(text) and (space := text.rfind(" ", end - _LEAD_CHARACTERS, end)) > 0:
        end = space
    return start, end
