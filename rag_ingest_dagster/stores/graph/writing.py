"""Brings documents' subgraphs to what they should be, touching only what differs."""

from collections import Counter
from collections.abc import Mapping
from functools import cache

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.graph import DOCUMENT_LABELS, Node, Relation, Subgraph
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.stores.graph.schema import NEIGHBOURS, OUTGOING, Address, Identity, Link
from rag_ingest_dagster.stores.graph.transaction import Transaction


def identity_of(installation_id: str, key: DocumentKey) -> Identity:
    return Identity(installation_id, key.team_id, Node(DOCUMENT_LABELS[key.kind], key.source_id))


def neighbours_of(subgraph: Subgraph) -> list[tuple[Relation, Node]]:
    found = []
    for source, relation, target in subgraph.edges:
        near, far = (source, target) if relation in OUTGOING else (target, source)
        foreign_team = far.label == "MicroDAO" and far.id != subgraph.key.team_id
        if near != subgraph.node or far.label not in NEIGHBOURS[relation] or foreign_team:
            raise TerminalError(f"A document cannot own this {relation} edge from {source.label} to {target.label}.")
        found.append((relation, far))
    return found


def check_storable(subgraph: Subgraph) -> None:
    texts = [subgraph.key.team_id, subgraph.key.source_id, subgraph.visibility, subgraph.title or ""]
    try:
        "".join([*texts, *(node.id for _, node in neighbours_of(subgraph))]).encode()
    except UnicodeEncodeError:
        raise TerminalError("An id, tag or title holds half of a surrogate pair, which is not text.") from None


def apply(transaction: Transaction, installation_id: str, changes: Mapping[DocumentKey, Subgraph | None]) -> None:
    """Writes each subgraph, and removes each document that has none."""
    identities: dict[Address, Identity] = {}

    @cache
    def address_of(identity: Identity) -> Address:
        address = identity.address
        identities[address] = identity
        return address

    documents = {address_of(identity_of(installation_id, key)): subgraph for key, subgraph in changes.items()}
    wanted_edges = [
        (address, relation, address_of(Identity(installation_id, subgraph.key.team_id, node)))
        for address, subgraph in documents.items()
        if subgraph
        for relation, node in neighbours_of(subgraph)
    ]
    neighbours = {neighbour for _, _, neighbour in wanted_edges}
    channel_names = {
        far: each.channel_name for near, _, far in wanted_edges if far.label == "Channel" if (each := documents[near])
    }
    stored = transaction.find(identities)
    old_edges = transaction.owned_edges([stored[address] for address in documents if address in stored])

    def properties(address: Address) -> dict[str, str]:
        identity = identities[address]
        if subgraph := documents.get(address):
            return identity.properties(address.key, subgraph.visibility, subgraph.title)
        if address in documents or address in channel_names or address not in stored:
            return identity.properties(address.key, name=channel_names.get(address))
        # An attached File or an answered Message may be a document that is not in this batch.
        old = stored[address].properties
        return identity.properties(address.key, old.get("visibility"), old.get("title"))

    changed = [
        (node.handle, address, wanted)
        for address, node in stored.items()
        if (wanted := properties(address)) != node.properties or node.label != address.label
    ]
    handles = {address: node.handle for address, node in stored.items()}
    let_go = {edge.neighbour.handle for edge in old_edges}
    let_go |= {handles[address] for address, subgraph in documents.items() if not subgraph and address in stored}
    let_go -= {handles[address] for address in neighbours if address in stored}
    # Two writers that each let go of a node's last edge but one would each see the other's, and both leave the node.
    # A node that is only linked to is not locked, or all of a team's writers would queue at the team's node.
    transaction.lock(let_go | {handle for handle, _, _ in changed})

    transaction.replace(changed)
    missing = [each for each in identities if each not in stored and (documents.get(each) or each in neighbours)]
    handles |= transaction.create({address: properties(address) for address in missing})

    wanted_links = {Link(handles[owner], relation, handles[far]) for owner, relation, far in wanted_edges}
    copies = Counter(edge.link for edge in old_edges)
    kept = {edge.link for edge in old_edges if copies[edge.link] == 1 and not edge.altered} & wanted_links
    transaction.unlink(copies.keys() - kept)
    transaction.link(wanted_links - kept)
    transaction.drop(transaction.unreferenced([node for node in transaction.load(let_go) if node.visibility is None]))
