"""Builds subgraphs, and says independently of the stores what a graph of them must hold."""

from rag_ingest_dagster.domain.graph import DOCUMENT_LABELS, Edge, Node, Subgraph
from rag_ingest_dagster.domain.ids import DocumentKey

_OUTGOING = {"Topic": "MENTIONS", "Entity": "REFERS_TO", "Link": "LINKS_TO", "Message": "REPLIES_TO"}


def subgraph(source_id, kind="message", team="orchard", visibility="public", title=None, **neighbours):
    """`neighbours` maps a label to ids, as in `Topic=["pears"]`."""
    node = Node(DOCUMENT_LABELS[kind], source_id)
    edges = {Edge(node, "BELONGS_TO", Node("MicroDAO", team))}
    for label, ids in neighbours.items():
        for other in (Node(label, each) for each in ids):
            if label in ("User", "Agent", "File"):
                edges.add(Edge(other, "ATTACHED_TO" if label == "File" else "AUTHORED", node))
            else:
                edges.add(Edge(node, _OUTGOING.get(label, "BELONGS_TO"), other))
    return Subgraph(DocumentKey(team, kind, source_id), visibility, title, frozenset(edges))


def listed(graph, team=None):
    return sorted(key for page in graph.documents(team) for key in page)


def assert_holds(graph, subgraphs):
    expected = {each.key: each for each in subgraphs}
    assert listed(graph) == sorted(expected)
    assert graph.read(list(expected)) == expected
    assert list(graph.strays()) == []


def repair(graph, subgraphs):
    """Does what the audit does, and returns how many faults it saw."""
    expected = {each.key: each for each in subgraphs}
    found = graph.read(list(expected))
    differing = [each for key, each in expected.items() if found.get(key) != each]
    unexpected = [key for key in listed(graph) if key not in expected]
    faults = len(differing) + len(unexpected) + len(list(graph.strays()))
    graph.write(differing, unexpected)
    list(graph.strays(remove=True))
    return faults


def round_of_writes(number):
    """Arguments for `write` that edit half of the previous round's documents, remove the rest, and add as many."""
    ids = range(number * 20, number * 20 + 40)
    written = [subgraph(f"m{each}", title=f"v{number}", Topic=["chat", f"t{each + number}"]) for each in ids]
    return written, [subgraph(f"m{each - 20}").key for each in ids[:20]]
