"""From a removal's capture on, and with no worker, nothing gives the words that it took away."""

from unittest.mock import patch

import pytest
from sqlalchemy import event as sql_event

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.health.explain import explain
from rag_ingest_dagster.stores.ledger import standing
from rag_ingest_dagster.upkeep.erase import erase
from tests.support.events import TEAM, channel, deleted, doc, edit, message
from tests.web.client import Api, found, search
from tests.web.everything import giving, operators_calls, public_calls, through_the_api

WORD, IDS = "Zorbal", ["d", "m", "f", "near"]
TEXT = f"The pear was sold by Halvard Moe to {WORD} Quist."
FILE = [{"file_id": "f", "storage_key": f"{TEAM}/f.txt"}]
MEMBERS = ("public", "channel-members")


def fill(home):
    home.put(f"{TEAM}/f.txt", TEXT)
    home.ingest(
        channel("created", "talk"),
        channel("created", "yard"),
        channel("created", "board", private=True),
        doc("d", TEXT, title=f"{WORD} sale", tags=[WORD], channel_id="talk"),
        message("m", TEXT, channel_id="talk", attachments=FILE),
        message("near", "Who has the pear of Halvard Moe?", channel_id="yard", reply_to="m", at=1),
    )


def again(at, **labels):
    return [doc("d", "pear", at=at, **labels), edit("m", "pear", at=at, **labels)]


def to_everyone(api):
    return through_the_api(api.public, IDS) | public_calls(api.home.services)


def to_admins(api):
    return through_the_api(api.admin, IDS) | operators_calls(api.home.services, IDS)


def test_each_way_of_asking_gives_the_words_while_they_stand(api):
    fill(api.home)
    for answers in (to_everyone(api), to_admins(api)):
        assert giving(answers, WORD) == set(answers)


DELETES = [deleted("doc", "d", at=2), deleted("message", "m", at=2)]
GONE = {
    "deleted": DELETES,
    "made again": [*DELETES, doc("d", "pear", at=3), message("m", "pear", at=3, attachments=[])],
    "not indexed": again(2, indexed=False),
    "confidential": again(2, visibility="confidential"),
    "channel deleted": [channel("deleted", "talk", at=2)],
}
NARROWED = {
    "internal": again(2, visibility="internal"),
    "moved": again(2, channel_id="board"),
    "channel made private": [channel("updated", "talk", private=True, at=2)],
}


@pytest.mark.parametrize("case", [*GONE, *NARROWED])
def test_a_removal_holds_from_its_capture(api, case):
    fill(home := api.home)
    home.capture(*(GONE | NARROWED)[case])
    assert not giving(to_everyone(api), WORD)
    assert bool(giving(to_admins(api), WORD)) == (case in NARROWED)
    assert api.public.get("/documents", params={"q": WORD}).json() == []
    assert not any(api.public.get("/summary", params={"q": WORD}).json()["statuses"].values())
    assert "near" in found(api.public, "pear")
    assert WORD in home.texts()["d"][0]
    if case in NARROWED:
        assert [each["source_id"] for each in api.public.get("/documents").json()] == ["near"]
        wide = {"filters": {"visibility": [*MEMBERS, "internal"]}, "team_id": TEAM}
        labels = {each["source_id"]: each["visibility"] for each in search(api.admin, WORD, **wide).json()["matches"]}
        assert labels["d"] == labels["m"] == labels["f"] != "public"
    elif case != "confidential":
        assert not explain(home.services, "d", TEAM)["documents"][0]["searchable"]


@pytest.mark.parametrize("case", ["made again", "internal", "erased"])
def test_stores_that_lag_behind_a_settled_ledger_give_nothing_that_is_gone(api, case):
    fill(home := api.home)
    vectors = home.services.vectors
    with (
        patch.object(vectors, "upsert"),
        patch.object(vectors, "trim"),
        patch.object(vectors, "delete"),
        patch.object(home.services.graph, "write"),
    ):
        if case == "erased":
            erase(home.services, TEAM, channel_id="talk")
            home.ingest(doc("d", "pear", at=None))
        else:
            home.ingest(*(GONE | NARROWED)[case])
    assert WORD in home.texts()["d"][0]
    assert not giving(to_everyone(api), WORD)
    assert case == "internal" or not giving(to_admins(api), WORD)


def test_a_row_of_a_document_that_the_ledger_does_not_know_never_answers(home):
    home.ingest(doc("d", "pear"))
    live, (chunk,) = home.ledger.generations.live(), home.chunks()
    key = DocumentKey(TEAM, "doc", "stray")
    stray = type(chunk)(**vars(chunk) | {"source_id": "stray", "chunk_id": key.chunk_id(0)})
    home.services.vectors.upsert(live, [stray], home.embedder.embed_documents(["pear"]))
    assert (home.search("pear"), len(home.chunks())) == (["d"], 2)


def test_the_old_text_answers_while_an_edit_waits_and_not_in_another_private_channel(home):
    rooms = [channel("created", name, private=True) for name in "ab"]
    members = [channel("member.added", "a", user_id="ada"), channel("member.added", "b", user_id="bo")]
    home.ingest(*rooms, *members, doc("d", "pear"), doc("moved", "pear", channel_id="a"))
    home.capture(doc("d", "plum", at=1), doc("moved", "plum", at=1, channel_id="b"))
    for _ in ("captured", "folded"):
        assert [home.search("pear", mode="keyword", as_user=user) for user in ("ada", "bo")] == [["d"], ["d"]]
        with patch.object(home.embedder, "embed_documents", side_effect=TransientError), pytest.raises(TransientError):
            home.run()


def test_a_creation_that_comes_after_its_edit_takes_it_into_a_private_channel(api):
    api.home.ingest(channel("created", "board", private=True), edit("m", "pear", at=1, visibility="public"))
    assert len(api.public.get("/documents").json()) == 1
    api.home.capture(message("m", "first", channel_id="board"))
    assert (api.public.get("/documents").json(), found(api.public, "pear")) == ([], set())


def test_lists_leave_out_all_that_wait_when_there_are_too_many_to_judge(api, monkeypatch):
    fill(api.home)
    monkeypatch.setattr(standing, "_MOST_JUDGED", 1)
    api.home.capture(*NARROWED["internal"])
    assert [each["source_id"] for each in api.public.get("/documents").json()] == ["near"]


@pytest.mark.parametrize("waiting", [False, True])
def test_a_search_reads_the_ledger_as_often_for_many_hits_as_for_few(home, waiting):
    counts, statements = [], []
    sql_event.listen(home.ledger.database.engine, "before_cursor_execute", lambda *_: statements.append(1))
    for word, count in (("pear", 2), ("plum", 40)):
        home.ingest(*(doc(f"{word}{number}", word) for number in range(count)))
        home.capture(*(doc(f"{word}{number}", "fig", at=1) for number in range(count * waiting)))
        statements.clear()
        assert len(home.search(word, mode="keyword", top_k=40)) == count
        counts.append(len(statements))
    assert counts[0] == counts[1]


def test_only_an_admin_gets_a_link_to_dagster(make_home):
    api = Api(make_home(dagster_url="https://dagster.test"))
    api.home.capture(doc("d", "pear"))
    api.home.run(run_id="r1")
    for route in ("/documents", "/documents/d"):
        assert "https://dagster.test/runs/r1" in api.admin.get(route, params={"team_id": TEAM}).text
        assert "dagster.test" not in api.public.get(route).text
    assert "dagster.test" not in api.public.post("/retry/d").text + api.public.post(f"/ingest/reindex/{TEAM}").text
