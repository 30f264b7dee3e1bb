"""Neo4j as a database that is somebody else's."""

import re
import socket

import pytest

from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.text import Block
from rag_ingest_dagster.stores.graph import neo4j as neo4j_store
from rag_ingest_dagster.stores.graph.neo4j import Neo4jGraph
from rag_ingest_dagster.text.entities import names_in, subjects_of
from tests.stores.graph.subgraphs import assert_holds, repair, subgraph

DOC = subgraph("d", "doc", title="Plan", Topic=["pears"], User=["u"])
THEIR_GRAPH = """
CREATE (:User {team_id: 'orchard', user_id: 'u', email: 'u@example.org'})-[:AUTHORED]->
       (:Doc {team_id: 'orchard', doc_id: 'd', visibility: 'public'})-[:MENTIONS]->(:Topic {name: 'pears'})
"""


def everything(backend):
    nodes = backend.cypher("MATCH (n) WHERE NOT n:RagInstallation RETURN elementId(n), labels(n), properties(n)")
    edges = backend.cypher("MATCH (a)-[e]->(b) RETURN elementId(e), elementId(a), elementId(b), properties(e)")
    return {row[0]: row[1:] for row in nodes + edges}


def constrain(backend):
    for label, names in {"User": "n.user_id", "Doc": "(n.team_id, n.doc_id)", "Topic": "n.slug"}.items():
        backend.cypher(f"CREATE CONSTRAINT theirs_{label} FOR (n:{label}) REQUIRE {names} IS UNIQUE")


@pytest.mark.services
@pytest.mark.parametrize("constrained", [False, True])
def test_the_users_graph_and_another_installations_stay_untouched(on_neo4j, constrained):
    if constrained:
        constrain(on_neo4j)
    on_neo4j.cypher(THEIR_GRAPH)
    on_neo4j.new().write([DOC])
    before = everything(on_neo4j)

    graph = on_neo4j.new()
    assert_holds(graph, [])
    written = [DOC, subgraph("d", "doc", team="other", User=["u"])]
    graph.write(written)
    assert repair(graph, written) == 0
    labels = {label for (names,) in on_neo4j.cypher("MATCH (n <ours>) RETURN labels(n)") for label in names}
    assert labels == {"RagIngest", "MicroDAO", "Topic", *(("RagUser", "RagDoc") if constrained else ("User", "Doc"))}
    graph.write([], [each.key for each in written])
    assert everything(on_neo4j) == before


@pytest.mark.services
def test_a_users_edge_keeps_our_node_as_a_bare_stub(on_neo4j):
    graph = on_neo4j.new()
    graph.write([DOC])
    on_neo4j.cypher("MATCH (d:Doc), (t:Topic) CREATE (:Review)-[:ABOUT]->(d), (d)-[:MENTIONS {by: 'them'}]->(t)")
    assert repair(graph, [DOC]) == 0
    graph.write([], [DOC.key])
    assert_holds(graph, [])
    query = (
        "MATCH (:Review)-[:ABOUT]->(d:Doc)-[:MENTIONS {by: 'them'}]->(:Topic) RETURN d.doc_id, d.title, d.visibility"
    )
    assert on_neo4j.cypher(query) == [["d", None, None]]
    graph.write([DOC])
    assert on_neo4j.cypher(query) == [["d", "Plan", "public"]]


@pytest.mark.services
def test_repair_deletes_neither_a_users_node_nor_their_edge(on_neo4j):
    graph = on_neo4j.new()
    graph.write([DOC])
    on_neo4j.cypher(
        "MATCH (d:Doc) CREATE (d)-[:MENTIONS <ours>]->(t:Topic {name: 'theirs'}), (t)-[:BELONGS_TO <ours>]->(d), "
        "(t)-[:ABOUT]->(:Doc {rag_installation: '<id>', title: 'Copy', visibility: 'public'})"
    )
    assert repair(graph, [DOC]) == 3
    assert_holds(graph, [DOC])
    assert on_neo4j.cypher("MATCH ({name: 'theirs'})-[e]-(n) RETURN type(e), properties(n)") == [["ABOUT", {}]]


@pytest.mark.services
@pytest.mark.parametrize("constrained", [False, True])
def test_the_manuals_query_keeps_to_team_and_visibility(on_neo4j, request, constrained):
    manual = (request.config.rootpath / "docs" / "graph.md").read_text()
    query, *_ = re.findall(r"```cypher\n(.*?)```", manual, re.DOTALL)
    if constrained:
        constrain(on_neo4j)
    on_neo4j.cypher(THEIR_GRAPH)
    staff = subgraph("s", "doc", visibility="staff", title="Pay", Topic=["pears"])
    on_neo4j.new().write([DOC, staff, subgraph("x", "doc", team="other", Topic=["pears"])])

    def ask(*visibilities):
        return on_neo4j.cypher(query, team="orchard", topic="pears", visibilities=list(visibilities))

    assert ask("public") == [["d", "Plan"]]
    assert ask("public", "staff") == [["d", "Plan"], ["s", "Pay"]]


@pytest.mark.services
def test_the_manuals_two_hop_query_passes_only_through_what_the_reader_may_see(on_neo4j, request):
    manual = (request.config.rootpath / "docs" / "graph.md").read_text()
    (query,) = [each for each in re.findall(r"```cypher\n(.*?)```", manual, re.DOTALL) if "REFERS_TO" in each]

    def page(name, title, text, visibility="public"):
        key, names = DocumentKey("orchard", "doc", name), names_in([Block(text)])
        said = {"names": names, "subjects": subjects_of(title, names), "visibility": visibility, "title": title}
        return Document(key=key, digest="", receipt=0, source_type="doc", created_at=0, **said).subgraph()

    on_neo4j.new().write(
        [
            page("kestrel", "Kestrel", "It is kept by Priya Raman and Tom Reed."),
            page("notes", "Kestrel", "It will go to Ada Quince.", "staff"),
            page("priya", "Priya Raman", "She works from Leeds."),
            page("tom", "Tom Reed", "He is leaving.", "staff"),
            page("ada", "Ada Quince", "She starts soon."),
        ]
    )

    def ask(*visibilities):
        return on_neo4j.cypher(query, team="orchard", name="kestrel", visibilities=list(visibilities))

    assert ask("public") == [["kestrel", "priya raman", "priya"]]
    assert [row[2] for row in ask("public", "staff")] == ["priya", "tom", "ada"]


@pytest.mark.services
def test_the_first_write_raises_an_older_format(on_neo4j):
    on_neo4j.new().write([DOC])
    on_neo4j.cypher("MATCH (m:RagInstallation) SET m.format = 1")
    assert_holds(on_neo4j.again(), [DOC])
    on_neo4j.again().write([subgraph("m", Entity=["ada"])])
    assert on_neo4j.cypher("MATCH (m:RagInstallation) RETURN m.format") == [[2]]


@pytest.mark.services
@pytest.mark.parametrize(
    ("wrong", "setting"),
    [({"password": "hunter22"}, "PASSWORD"), ({"password": None}, "PASSWORD"), ({"database": "absent"}, "DATABASE")],
)
def test_a_wrong_setting_is_named(on_neo4j, wrong, setting):
    on_neo4j.new()
    with pytest.raises(SetupError, match=f"RAG_NEO4J_{setting}") as caught:
        on_neo4j.again(**wrong).ping()
    assert "hunter22" not in str(caught.value)


@pytest.mark.services
def test_a_store_carries_on_when_the_server_is_back(on_neo4j, neo4j_server):
    graph = on_neo4j.new()
    graph.write([DOC])
    neo4j_server.stop()
    try:
        with pytest.raises(TransientError):
            graph.write([], [DOC.key])
    finally:
        neo4j_server.start()
    assert_holds(graph, [DOC])


@pytest.mark.parametrize("uri", ["bolt://me:hunter22@127.0.0.1:1", "http://127.0.0.1:1", "bolt://127.0.0.1:port"])
def test_a_bad_uri_is_refused_and_not_quoted(uri):
    with pytest.raises(SetupError, match="RAG_NEO4J_URI") as caught:
        Neo4jGraph(uri, user="neo4j", password=None, database=None, installation_id="i")
    assert "127.0.0.1" not in str(caught.value)


@pytest.mark.parametrize("scheme", ["bolt", "neo4j"])
@pytest.mark.parametrize("listening", [False, True])
def test_a_server_that_is_away_or_silent_is_transient(monkeypatch, scheme, listening):
    monkeypatch.setattr(neo4j_store, "CONNECT_SECONDS", 0.2)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listening:
            port.listen()
        uri = f"{scheme}://127.0.0.1:{port.getsockname()[1]}"
        graph = Neo4jGraph(uri, user="neo4j", password="hunter22", database=None, installation_id="i")
        with pytest.raises(TransientError, match="RAG_NEO4J_URI"):
            graph.write([DOC])
        graph.close()
