"""What every graph back end must do."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from rag_ingest_dagster.domain.errors import SetupError, TerminalError
from rag_ingest_dagster.domain.graph import Edge, Node, Spoke
from rag_ingest_dagster.stores.graph import ladybug, ladybug_transaction, neo4j, protocol
from rag_ingest_dagster.stores.graph.schema import ID_PROPERTIES
from tests.stores.graph.subgraphs import assert_holds, listed, repair, subgraph

AWKWARD = [
    "a'b\"c",
    "back\\slash\\",
    "\\x41",
    "a:b",
    "line\nbreak",
    "nul\0one",
    "nul\0two",
    "🍐",
    "`}) DELETE n //",
    " ",
]
AWKWARD += ["$key", "[1, 2]", '{"a": 1}', "NULL", "007", "7", "123e4567-E89B-12d3-a456-426614174000", "2026-01-01"]


def node_count(backend):
    return backend.cypher("MATCH (n) WHERE n.rag_installation = '<id>' RETURN count(*)")[0][0]


def test_an_empty_store_answers(graph):
    graph.ping()
    graph.write([], [subgraph("m1").key])
    assert_holds(graph, [])
    assert list(graph.edges("orchard")) == []
    assert graph.some_with("orchard", Spoke("MENTIONS", Node("Topic", "pears")), ["public"], 5) == []


def test_nodes_have_the_public_properties(backend, graph):
    ids = {"Channel": ["c"], "Project": ["p"], "User": ["u"], "Agent": ["a"], "File": ["f"], "Topic": ["t"]}
    ids |= {"Entity": ["e"], "Link": ["l"]}
    written = [subgraph("m", **ids), subgraph("d", "doc", visibility="staff", title="Pears")]
    graph.write(written)
    assert_holds(graph, written)
    found = {
        label: backend.cypher(f"MATCH (n:`{label}`) RETURN n.team_id, n.{name} AS id")
        for label, name in ID_PROPERTIES.items()
    }
    own_ids = {"MicroDAO": ["orchard"], "Message": ["m"], "Doc": ["d"], **ids}
    assert found == {label: [["orchard", own_id]] for label, (own_id,) in own_ids.items()}
    assert backend.cypher("MATCH (d:Doc {doc_id: 'd'}) RETURN d.visibility, d.title") == [["staff", "Pears"]]


def test_edges_are_replaced_as_a_set_and_unused_nodes_go(backend, graph):
    other = subgraph("m2", Topic=["kept"])
    graph.write([subgraph("m1", title="Old", Topic=["kept", "dropped"], User=["u1"]), other])
    edited = subgraph("m1", visibility="confidential", Topic=["new"])
    graph.write([edited])
    assert_holds(graph, [edited, other])
    assert sorted(backend.cypher("MATCH (t:Topic) RETURN t.name")) == [["kept"], ["new"]]
    graph.write([], [edited.key, other.key])
    assert node_count(backend) == 0


def test_teams_share_nothing(graph):
    ours, theirs = (subgraph("m1", team=team, Topic=["pears"]) for team in ("a", "b"))
    graph.write([ours, theirs])
    assert listed(graph, "a") == [ours.key]
    assert list(graph.edges("a")) == sorted(ours.edges)
    assert graph.some_with("a", Spoke("MENTIONS", Node("Topic", "pears")), ["public"], 5) == [ours.key]
    graph.write([], [ours.key])
    assert_holds(graph, [theirs])


@pytest.mark.parametrize("file_first", [True, False])
def test_a_file_is_a_document_an_attachment_or_both(backend, graph, file_first):
    file, message = subgraph("f", "media", title="Plan", Topic=["pears"]), subgraph("m", File=["f"])
    first, second = (file, message) if file_first else (message, file)
    graph.write([first])
    assert_holds(graph, [first])
    graph.write([second])
    assert_holds(graph, [file, message])
    graph.write([], [first.key])
    assert_holds(graph, [second])
    assert graph.read([first.key]) == {}
    expected = [None, None] if file_first else ["public", "Plan"]
    assert backend.cypher("MATCH (f:File) RETURN f.visibility, f.title") == [expected]
    graph.write([], [second.key])
    assert node_count(backend) == 0


def test_any_history_ends_as_its_last_versions(backend, graph):
    chance, model = random.Random(7), {}

    def some():
        return chance.sample("abc", chance.randint(0, 2))

    for _ in range(14):
        written = [
            subgraph(
                chance.choice("abc"),
                chance.choice(["message", "doc", "media"]),
                chance.choice(["t1", "t1", "t2"]),
                chance.choice(["public", "staff"]),
                chance.choice([None, "", "Title"]),
                **{label: some() for label in ("Topic", "File", "User", "Project")},
            )
            for _ in range(chance.randint(0, 5))
        ]
        removed = chance.sample(sorted(model), min(len(model), chance.randint(0, 3)))
        graph.write(written, removed)
        model = {key: each for key, each in model.items() if key not in removed} | {each.key: each for each in written}
        assert graph.read([*model, *removed]) == model
        ends = {(key.team_id, node) for key, each in model.items() for edge in each.edges for node in edge[::2]}
        assert node_count(backend) == len(ends)
    assert_holds(graph, model.values())


def test_awkward_ids_stay_text(graph):
    written = [subgraph(text, "doc", text, text, text, Topic=[text], File=[text]) for text in AWKWARD]
    graph.write(written)
    assert_holds(graph, written)
    # An update and a filter take another way into the store than new rows do.
    pairs = list(zip(AWKWARD, reversed(AWKWARD), strict=True))
    edited = [subgraph(text, "doc", text, other, other, Topic=[text]) for text, other in pairs]
    twins = [subgraph("twin", "doc", text, other, Topic=[text]) for text, other in pairs]
    graph.write(edited + twins)
    assert_holds(graph, edited + twins)
    for one, twin in zip(edited, twins, strict=True):
        assert listed(graph, one.key.team_id) == sorted([one.key, twin.key])
        topic = Spoke("MENTIONS", Node("Topic", one.key.team_id))
        assert graph.some_with(one.key.team_id, topic, [twin.visibility], 5) == sorted([one.key, twin.key])


@pytest.mark.parametrize(
    "refused",
    [
        subgraph("m", Topic=["half \ud83c"]),
        subgraph("m", MicroDAO=["another team"]),
        replace(subgraph("m"), edges=frozenset({Edge(Node("Message", "other"), "MENTIONS", Node("Topic", "t"))})),
    ],
)
def test_a_document_that_cannot_be_stored_is_terminal(graph, refused):
    with pytest.raises(TerminalError):
        graph.write([subgraph("fine"), refused])
    assert listed(graph) == []


def test_scans_come_in_pages_and_allow_writes_between_them(graph, monkeypatch):
    for module in (protocol, ladybug, ladybug_transaction, neo4j):
        monkeypatch.setattr(module, "PAGE_SIZE", 40)
    written = [subgraph(f"m{number}", Topic=[f"t{number % 50}"]) for number in range(100)]
    graph.write(written)
    assert_holds(graph, written)
    sizes = []
    for page in graph.documents():
        sizes.append(len(page))
        graph.write([], page)
    assert sizes == [40, 40, 20]
    assert_holds(graph, [])


def test_writers_at_the_same_time_share_their_neighbours(backend, graph):
    written = [subgraph(f"m{number}", Topic=["pears"]) for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each, store: store.write([each]), written, [graph, backend.again()] * 4))
    assert_holds(graph, written)
    assert node_count(backend) == 10


DAMAGE = {
    "deleted document": "MATCH (n:Doc) DETACH DELETE n",
    "deleted topic": "MATCH (n:Topic) DETACH DELETE n",
    "deleted edge": "MATCH ()-[e:AUTHORED]->() DELETE e",
    "changed id": "MATCH (n:Doc) SET n.doc_id = 'other'",
    "changed team": "MATCH (n:Message) SET n.team_id = 'other'",
    "changed installation": "MATCH (n:User) SET n.rag_installation = 'other'",
    "renamed topic": "MATCH (n:Topic) SET n.name = 'other'",
    "widened visibility": "MATCH (n:Doc) SET n.visibility = 'public'",
    "lost visibility": "MATCH (n:Doc) SET n.visibility = NULL",
    "added title": "MATCH (n:Message) SET n.title = 'other'",
    "attachment with a title": "MATCH (n:File) SET n.title = 'other'",
    "attachment made a document": "MATCH (n:File) SET n.visibility = 'public'",
    "doubled edge": "MATCH (a:Doc)-[:MENTIONS]->(b:Topic) CREATE (a)-[:MENTIONS <ours>]->(b)",
    "added edge": "MATCH (a:User), (b:Doc) CREATE (a)-[:AUTHORED <ours>]->(b)",
    "edge of no document": "MATCH (a:File), (b:Topic) CREATE (a)-[:MENTIONS <ours>]->(b)",
    "copied node": "MATCH (a:Doc) CREATE (:Doc {rag_key: 'copy', rag_installation: '<id>', team_id: 'orchard', "
    "doc_id: 'd', visibility: 'staff'})",
    "edge to a copy": "MATCH (a:Doc) CREATE (a)-[:MENTIONS <ours>]->"
    "(:Topic {rag_key: 'copy', rag_installation: '<id>', team_id: 'orchard', name: 'pears'})",
}
NEO4J_DAMAGE = {
    "changed key": "MATCH (n:Topic) SET n.rag_key = 'other'",
    "lost key": "MATCH (n:Doc) REMOVE n.rag_key",
    "lost label": "MATCH (n:Topic) REMOVE n:Topic",
    "lost our label": "MATCH (n:Doc) REMOVE n:RagIngest",
    "second label": "MATCH (n:Doc) SET n:Message",
    "added property": "MATCH (n:Doc) SET n.text = 'secret'",
    "id of another type": "MATCH (n:Doc) SET n.doc_id = [1], n.visibility = [2]",
    "edge with a property": "MATCH ()-[e:MENTIONS]->() SET e.weight = 2",
    "exact copy": "MATCH (a:Doc) CREATE (b:Doc) SET b = properties(a)",
    "reversed edge": "MATCH (a:Doc), (b:Topic) CREATE (a)<-[:MENTIONS <ours>]-(b)",
    "edge of another type": "MATCH (a:Doc), (b:Topic) CREATE (a)-[:LIKES <ours>]->(b)",
}


def assert_seen_and_mended(backend, graph, damage):
    written = [
        subgraph("m", Topic=["pears"], User=["u"], File=["f"]),
        subgraph("d", "doc", visibility="staff", title="Plan", Topic=["pears"]),
    ]
    graph.write(written)
    backend.cypher(damage)
    assert repair(graph, written) > 0
    assert_holds(graph, written)
    assert node_count(backend) == 6
    assert backend.cypher("MATCH ()-[e]->() RETURN count(*)") == [[6]]


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_seen_and_mended(backend, graph, damage):
    assert_seen_and_mended(backend, graph, DAMAGE[damage])


@pytest.mark.services
@pytest.mark.parametrize("damage", NEO4J_DAMAGE)
def test_damage_that_only_neo4j_allows_is_seen_and_mended(on_neo4j, damage):
    assert_seen_and_mended(on_neo4j, on_neo4j.new(), NEO4J_DAMAGE[damage])


def test_a_reply_may_come_before_its_message_and_outlive_it(backend, graph):
    asked, reply = subgraph("asked", Entity=["ada"]), subgraph("reply", Message=["asked"], Link=["a/b.md"])
    graph.write([reply])
    assert_holds(graph, [reply])
    graph.write([asked])
    assert_holds(graph, [asked, reply])
    graph.write([], [asked.key])
    assert_holds(graph, [reply])
    graph.write([], [reply.key])
    assert node_count(backend) == 0


def test_documents_are_found_by_a_name_unless_too_many_share_it(graph):
    common = [subgraph(f"m{number}", Entity=["acme"]) for number in range(4)]
    page, staff = (
        subgraph("d", "doc", Entity=["ada", "acme"]),
        subgraph("s", visibility="staff", Entity=["ada", "adam"]),
    )
    graph.write([*common, page, staff, subgraph("x", team="other", Entity=["ada", "adair"])])
    ada, acme, nobody = (Spoke("REFERS_TO", Node("Entity", name)) for name in ("ada", "acme", "nobody"))
    about = ada._replace(relation="ABOUT")
    found = graph.sharing("orchard", [ada, acme, nobody, about], 4)
    assert found == {ada: [page.key, staff.key], acme: None, nobody: [], about: []}
    assert len(graph.sharing("orchard", [acme], 5)[acme]) == 5
    assert [graph.some_with("orchard", ada, each, 9) for each in (["public"], None, [])] == [[page.key], found[ada], []]
    assert len(graph.some_with("orchard", acme, ["public"], 2)) == 2
    assert graph.entities("orchard", "", ["public"], 9) == ["acme", "ada"]
    assert graph.entities("orchard", "da", None, 9) == ["ada", "adam"]


def test_a_newer_format_is_refused(backend, graph):
    graph.write([subgraph("m")])
    backend.cypher("MATCH (m:RagInstallation) SET m.format = m.format + 1")
    for use in (graph.ping, lambda: listed(graph), lambda: backend.again().write([subgraph("other")])):
        with pytest.raises(SetupError, match="Upgrade"):
            use()
    assert node_count(backend) == 2
