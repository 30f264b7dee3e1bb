"""Finds the documents that lie next to some others in the graph."""

from collections import defaultdict
from collections.abc import Sequence

from rag_ingest_dagster.domain.graph import Relation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.stores.graph.schema import StoredNode
from rag_ingest_dagster.stores.graph.transaction import Transaction

# Sharing a neighbour with more documents than this says next to nothing, and listing them all would be slow.
HUB_SIZE = 1000


def rank_related(
    transaction: Transaction, seeds: Sequence[StoredNode], visibilities: Sequence[str], limit: int
) -> list[tuple[DocumentKey, float]]:
    """Each shared neighbour adds one over the number of documents that have it (the resource allocation index)."""
    shared: dict[object, tuple[StoredNode, Relation]] = {
        edge.neighbour.handle: (edge.neighbour, edge.relation)
        for edge in transaction.owned_edges(seeds)
        if edge.edge and edge.neighbour.label in ("Topic", "Project", "File")
    }
    # A file has itself in common with the messages that it is attached to.
    shared |= {seed.handle: (seed, "ATTACHED_TO") for seed in seeds if seed.label == "File"}
    sized = [(transaction.count_owners(node, relation), node, relation) for node, relation in shared.values()]

    own = {seed.document for seed in seeds}
    teams = {key.team_id for key in own if key}
    scores: dict[DocumentKey, float] = defaultdict(float)
    for size, neighbour, relation in sorted(sized, key=lambda each: (each[0], str(each[1]))):
        if size > HUB_SIZE and len(scores) >= limit:
            break
        most = limit + len(own) if size > HUB_SIZE else HUB_SIZE
        sharers = [neighbour, *transaction.owners(neighbour, relation, visibilities, most)]
        for key in {node.document for node in sharers if node.visibility in visibilities} - own:
            if key and key.team_id in teams:
                scores[key] += 1 / max(1, size + (neighbour.visibility is not None))
    return sorted(scores.items(), key=lambda each: (-each[1], each[0]))[:limit]
