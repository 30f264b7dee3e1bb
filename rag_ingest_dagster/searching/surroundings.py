"""The graph as one caller may see it.

The graph only proposes documents. `Surroundings.readable` decides, from the ledger, which of them the caller may know
of, and every list, count and path is made of those alone.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Protocol

from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.graph import Node, Spoke
from rag_ingest_dagster.domain.ids import KINDS, DocumentKey
from rag_ingest_dagster.domain.links import is_web_address, path_spellings
from rag_ingest_dagster.domain.names import name_key
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL
from rag_ingest_dagster.stores.graph.protocol import GraphStore
from rag_ingest_dagster.stores.ledger.documents import Record

HUB_SIZE = 50
"""What more documents than this share leads nowhere."""

Sieve = Callable[[Sequence[Document]], list[Document]]


class Documents(Protocol):
    def get(self, document_ids: Iterable[str]) -> Mapping[str, Record]: ...


class Surroundings:
    """Good for one request: it remembers what it has read."""

    def __init__(
        self,
        team_id: str,
        visibilities: Sequence[str] | None,
        graph: GraphStore,
        documents: Documents,
        sieve: Sieve = list,
        authors: Callable[[Collection[str]], dict[str, str]] = lambda _: {},
    ) -> None:
        """None is every visibility. `sieve` leaves out what the caller may not read for another reason."""
        self.team_id, self.visibilities, self.graph = team_id, visibilities, graph
        self._documents, self._sieve = documents, sieve
        self.authors = authors
        """For names' keys, the ids of the users who have them and have written something readable."""
        self._known: dict[DocumentKey, Document | None] = {}

    def readable(self, keys: Iterable[DocumentKey]) -> dict[DocumentKey, Document]:
        wanted = [key for key in keys if key.team_id == self.team_id]
        if unread := [key for key in dict.fromkeys(wanted) if key not in self._known]:
            allowed = self.visibilities
            states = self._sieve(
                [each for each in self._states(unread) if allowed is None or each.visibility in allowed]
            )
            self._known |= dict.fromkeys(unread) | {state.key: state for state in states}
        return {key: state for key in wanted if (state := self._known[key])}

    def _states(self, keys: Sequence[DocumentKey]) -> list[Document]:
        return [record.state for record in self._documents.get([key.id for key in keys]).values() if record.state]

    def proposed(self, spokes: Collection[Spoke]) -> dict[Spoke, list[DocumentKey] | None]:
        """Readable or not, and None for a hub."""
        return self.graph.sharing(self.team_id, spokes, HUB_SIZE)

    def named_by(self, target: str) -> list[DocumentKey]:
        """The documents that a link would name by their id or path, if they exist."""
        ids = [target] if is_web_address(target) else path_spellings(target)
        return [DocumentKey(self.team_id, kind, each) for each in ids for kind in KINDS]

    def linked(self, document: Document) -> dict[DocumentKey, Document]:
        """What its links name."""
        links = () if document.visibility == CONFIDENTIAL else document.links
        located = self.proposed([Spoke("LOCATED_AT", Node("Link", target)) for target in links])
        at_an_address = (each for spoke, keys in located.items() for each in self.having(spoke, keys or ()))
        return self.readable(
            [*(key for target in links for key in self.named_by(target)), *(each.key for each in at_an_address)]
        )

    def linking(self, document: Document) -> list[Document]:
        """The documents that link to it."""
        return [
            each for spoke, keys in self.proposed(links_to(document)).items() for each in self.having(spoke, keys or ())
        ]

    def related(self, document: Document) -> list[DocumentKey]:
        """What shares a topic, project or attachment with it. Each counts for less the more documents have it."""
        key, closeness = document.key, Counter[DocumentKey]()
        files = [*document.attachments, *[key.source_id] * (key.kind == "media")]
        spokes = [Spoke("ATTACHED_TO", Node("File", name)) for name in files]
        spokes += [Spoke(*edge[1:]) for edge in document.subgraph().edges if edge.target.label in ("Topic", "Project")]
        for spoke, keys in self.proposed(spokes).items():
            some = self.graph.some_with(self.team_id, spoke, self.visibilities, 2 * HUB_SIZE) if keys is None else keys
            sharing = self.having(spoke, some)
            closeness.update({each.key: 1 / len(sharing) for each in sharing if each.key != key})
        return sorted(closeness, key=lambda other: (-closeness[other], other))

    def having(self, spoke: Spoke, keys: Iterable[DocumentKey]) -> list[Document]:
        """Those that are readable, and still have the edge: the graph may lag behind the ledger."""
        return [each for each in self.readable(keys).values() if spelling(each, spoke)]


def links_to(document: Document) -> list[Spoke]:
    """The edges by which others may link to it."""
    address = None if document.visibility == CONFIDENTIAL else document.address
    targets = [*path_spellings(document.key.source_id), address]
    return [Spoke("LINKS_TO", Node("Link", target)) for target in targets if target]


def spelling(document: Document, spoke: Spoke) -> str | None:
    """How the document writes the far end of that edge, if it has the edge."""
    relation, (_, name) = spoke
    if relation in ("REFERS_TO", "ABOUT") and document.visibility != CONFIDENTIAL:
        names = document.names if relation == "REFERS_TO" else document.subjects
        return next((each for each in names if name_key(each) == name), None)
    own: dict[str, Collection[str | None]] = {
        "BELONGS_TO": [document.project_id],
        "ATTACHED_TO": document.attachments,
        "REPLIES_TO": [document.reply_to],
        "AUTHORED": [document.user_id],
    }
    if document.visibility != CONFIDENTIAL:
        own |= {"MENTIONS": document.topics, "LINKS_TO": document.links, "LOCATED_AT": [document.address]}
    return name if name in own.get(relation, ()) else None
