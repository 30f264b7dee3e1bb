"""Documents as one token may see them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from rag_ingest_dagster.domain.documents import Document, Status
from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.domain.fold import timeline
from rag_ingest_dagster.domain.graph import DOCUMENT_LABELS, Relation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.names import name_key
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL
from rag_ingest_dagster.engine.outcomes import status_targets
from rag_ingest_dagster.health.explain import explain_document
from rag_ingest_dagster.health.listing import describe_documents, named
from rag_ingest_dagster.health.status import dagster_url
from rag_ingest_dagster.searching.surroundings import Surroundings
from rag_ingest_dagster.stores.ledger.authors import authors_called
from rag_ingest_dagster.stores.ledger.documents import Record, of_team
from rag_ingest_dagster.stores.ledger.overview import Overview
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.briefs import in_brief
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.originals import original_of
from rag_ingest_dagster.web.shapes import Choice, Choices, DocumentState, Explanation, Neighbour, Summary

_RELATED_DOCUMENTS = 8
_MOST_CHOICES = 1000


def with_run_urls(access: Access, views: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Only an admin gets the link, since Dagster's UI knows no teams."""
    ui = dagster_url(access.services.settings) if access.reads_everything else None
    return [view | {"run_url": ui and view["run_id"] and f"{ui.rstrip('/')}/runs/{view['run_id']}"} for view in views]


def states(access: Access, team_id: str, views: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """With what tells one message from another: who wrote it, where, and its first words."""
    ledger = access.services.ledger
    ids = [DocumentKey(team_id, view["kind"], view["source_id"]).id for view in views]
    readable = access.readable(team_id, [each.state for each in ledger.documents.get(ids).values() if each.state])
    told = dict(zip((each.key.id for each in readable), in_brief(ledger, readable), strict=True))
    return with_run_urls(access, [told.get(name, {}) | view for name, view in zip(ids, views, strict=True)])


def state_of(access: Access, key: DocumentKey) -> DocumentState:
    records = list(access.services.ledger.documents.get([key.id]).values())
    return DocumentState(**states(access, key.team_id, describe_documents(access.services.ledger, records))[0])


def summary(access: Access, team_id: str, name_part: str = "", kinds: Sequence[str] = ()) -> Summary:
    ledger, reach = access.services.ledger, access.reach(team_id)
    targets = status_targets(ledger.generations.live())
    if chosen := named(ledger, team_id, name_part, kinds):
        rows = ledger.documents.tally(targets, reach.condition if reach else of_team(team_id), *chosen)
    else:
        rows = Overview(ledger.database, team_id, reach, targets).statuses()
    return Summary(
        statuses={wanted: sum(count for found, _, count in rows if found == wanted) for wanted in Status},
        visibilities=sorted({visibility for _, visibility, _ in rows if visibility}),
    )


def choices(access: Access, team_id: str) -> Choices:
    ledger = access.services.ledger
    overview = Overview(ledger.database, team_id, access.reach(team_id), status_targets(ledger.generations.live()))
    found = {
        label: [
            Choice(value=value, documents=count)
            for value, count in sorted(counts.items(), key=lambda each: (-each[1], each[0]))[:_MOST_CHOICES]
        ]
        for label, counts in overview.labels(ledger.standing.with_text(team_id)).items()
    }
    names = ledger.channels.names((team_id, each.value) for each in found["channel_id"])
    for each in found["channel_id"]:
        each.name = names.get((team_id, each.value))
    return Choices(**found)


def explanation(access: Access, record: Record, limit: int, offset: int) -> Explanation:
    """With a page of its events, counted from the newest."""
    view = explain_document(access.services.ledger, access.services.vectors, access.services.graph, record)
    # A bucket that is away must not hide the rest of the explanation.
    with suppress(Refusal, IngestError):
        _, view["original"] = original_of(access, record)
    if not access.reads_everything:
        receipts = _visible_receipts(access, record.key.id)
        view["events"] = [event for event in view["events"] if int(event["id"]) in receipts]
        # Counts of edges would include those to hidden attachments.
        graph = view["stores"]["graph"]
        graph.pop("edges", None)
        if "differences" in graph:
            graph["differences"] = [difference.partition(":")[0] for difference in graph["differences"]]
    end = max(len(view["events"]) - offset, 0)
    view |= {"events_total": len(view["events"]), "events": view["events"][max(end - limit, 0) : end]}
    return Explanation(**states(access, record.key.team_id, [view])[0])


def _visible_receipts(access: Access, document_id: str) -> set[int]:
    """A file's history includes the events of the messages that attached it."""
    ledger = access.services.ledger
    versions = timeline(ledger.versions.histories([document_id])[document_id])
    parents = access.visible({version.parent for version in versions if version.parent})
    own = {row.receipt for row in ledger.journal.of_document(document_id)}
    return own | {version.receipt for version in versions if not version.parent or version.parent in parents}


def surroundings(access: Access, team_id: str) -> Surroundings:
    graph, documents = access.services.graph, access.services.ledger.documents
    authors = partial(authors_called, access.services.ledger.database, team_id, reach := access.reach(team_id))
    if reach:
        return Surroundings(team_id, reach.visibilities, graph, documents, reach.readable, authors)
    return Surroundings(team_id, None, graph, documents, access.services.ledger.standing.of, authors)


def _names_and_links(around: Surroundings, key: DocumentKey) -> list[Neighbour]:
    if not (state := around.readable([key]).get(key)):
        return []
    names: dict[str, tuple[Relation, str]] = {name_key(name): ("REFERS_TO", name) for name in state.names}
    names |= {name_key(name): ("ABOUT", name) for name in state.subjects}
    answered = [DocumentKey(key.team_id, "message", state.reply_to)] if state.reply_to else []
    documents: dict[Any, Iterable[Document]] = {
        "REPLIES_TO": around.readable(answered).values(),
        "LINKS_TO": around.linked(state).values(),
        "LINKED_FROM": around.linking(state),
    }
    return [
        *(
            Neighbour(label="Entity", id=name, relation=relation, title=spelt)
            for name, (relation, spelt) in names.items()
            if state.visibility != CONFIDENTIAL
        ),
        *(
            Neighbour(label=shown.node.label, id=shown.node.id, relation=relation, kind=other.kind, title=shown.title)
            for relation, others in documents.items()
            for other, shown in {each.key: each.subgraph() for each in others if each.key != key}.items()
        ),
    ]


def neighbours(access: Access, record: Record) -> list[Neighbour]:
    key, graph = record.key, access.services.graph
    subgraph = graph.read([key]).get(key)
    reach = access.reach(key.team_id)
    if not (subgraph and record.state) or (reach and not reach.reads(subgraph.visibility, subgraph.channel_id)):
        return []
    # The graph may lag behind the ledger.
    edges = sorted(subgraph.edges & record.state.subgraph().edges)
    ends = [(edge.target if edge.source == subgraph.node else edge.source, edge.relation) for edge in edges]
    plain = [(end, relation) for end, relation in ends if end.label not in ("File", "Message", "Entity", "Link")]
    found = [Neighbour(label=end.label, id=end.id, relation=relation) for end, relation in plain]
    around = surroundings(access, key.team_id)
    found += _names_and_links(around, key)
    files = [DocumentKey(key.team_id, "media", end.id) for end, _ in ends if end.label == "File"]
    related = sorted([other for other in around.related(record.state) if other not in files][:_RELATED_DOCUMENTS])
    visible = access.visible(other.id for other in (*files, *related))
    for other in (*files, *related):
        known = visible.get(other.id)
        # An attachment that is no document is left out like a hidden one, so that the two cannot be told apart.
        if known or access.reads_everything:
            neighbour = Neighbour(
                label=DOCUMENT_LABELS[other.kind],
                id=other.source_id,
                relation="ATTACHED_TO" if other in files else "RELATED",
                kind=other.kind if known else None,
                title=known.state.subgraph().title if known and known.state else None,
            )
            found.append(neighbour)
    return found
