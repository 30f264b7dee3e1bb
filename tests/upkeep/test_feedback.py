"""Thumbs are stored with their queries, scored on, and taken away as any other text of a user's."""

import json
from contextlib import nullcontext

import pytest
from typer.testing import CliRunner

from rag_ingest_dagster.cli.app import app
from rag_ingest_dagster.domain.clock import DAY, now
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.searching import feedback
from rag_ingest_dagster.upkeep.backup import back_up
from rag_ingest_dagster.upkeep.erase import erase
from rag_ingest_dagster.upkeep.operations import reindex, restore
from rag_ingest_dagster.upkeep.retention import apply_rules, set_rule
from rag_ingest_dagster.web.routes import answers
from tests.support.events import TEAM, channel, doc, message
from tests.support.traces import files_holding
from tests.web.client import Api, search

MARKER = "Zanzibarquince"


@pytest.fixture
def api(home):
    home.ingest(
        channel("created", "ops"),
        channel("created", "board", private=True),
        channel("member.added", "board", user_id="ada"),
        doc("pears", "pears keep until March", at=None),
        doc("plums", "plums do not keep", at=None),
        message("gate", "the gate is mended", channel_id="ops"),
        message("sale", "the field is sold", channel_id="board"),
    )
    return Api(home)


def thumb(client, query, source_id, useful=True, **more):
    return client.post("/rag/feedback", json={"query": query, "source_id": source_id, "useful": useful, **more})


def queries(home):
    return sorted(each.query for each in feedback.thumbs_of(home.ledger, home.services.lake, TEAM))


def test_only_a_thumb_is_stored_and_only_on_what_its_giver_reads(api):
    search(api.public, MARKER)
    api.public.post("/rag/ask", json={"question": MARKER})
    hidden, absent = (thumb(api.public, MARKER, name) for name in ("sale", "nothing"))
    assert (hidden.status_code, hidden.json()) == (404, absent.json())
    assert thumb(api.public, MARKER, "sale", as_user="ada").status_code == 404
    assert thumb(api.client("meadow"), MARKER, "pears").status_code == 404
    assert files_holding(api.home, MARKER) == []
    member = api.client(user_id="ada", read_only=True)
    assert [thumb(member, MARKER, ["sale", "pears"], each).status_code for each in (True, False)] == [202, 202]
    (stored,) = feedback.thumbs_of(api.home.ledger, api.home.services.lake, TEAM)
    assert (stored.useful, stored.user_id, files_holding(api.home, MARKER)) == (False, "ada", [("lake", "feedback")])


def test_a_token_gives_only_so_many_thumbs_a_day_whomever_it_names(api, monkeypatch):
    monkeypatch.setattr(answers, "_THUMBS_A_DAY", 2)
    monkeypatch.setattr(answers, "now", lambda: 3 * DAY // 2)
    reader = api.client(read_only=True)
    given = [thumb(reader, name, "pears", as_user=name) for name in ("ada", "bo", "cy")]
    assert ([each.status_code for each in given], given[2].headers["Retry-After"]) == ([202, 202, 429], "43201")
    assert (queries(api.home), thumb(api.public, "di", "pears").status_code) == (["ada", "bo"], 202)
    monkeypatch.setattr(answers, "now", lambda: 2 * DAY)
    assert thumb(reader, "cy", "pears").status_code == 202


def test_eval_and_the_gate_score_on_feedback(api, monkeypatch):
    home = api.home
    with pytest.raises(SetupError, match="nothing to score"):
        reindex(home.runner, gate="feedback", team_id=TEAM)
    thumb(api.public, "pears", "pears")
    thumb(api.public, "Pears ", "plums", False)
    thumb(api.public, "plums", "pears")
    thumb(api.public, "quinces", [], False)
    thumb(api.client(user_id="ada"), "sold field", "sale")
    thumb(api.public, "#ops yesterday", "gate", asked_at="2026-03-03T09:00:00Z")
    monkeypatch.setattr("rag_ingest_dagster.cli.searching.with_index", lambda: nullcontext(home.services))
    command = ["eval", "feedback", "--team", TEAM, "--k", "1"]
    scores = json.loads(CliRunner().invoke(app, [*command, "--json"], catch_exceptions=False).stdout)
    assert (scores["queries"], scores["missed"], scores["disliked"]) == (4, ["plums"], ["quinces"])
    assert "\n  plums\n" in CliRunner().invoke(app, command).stdout
    assert "on 4 labelled queries" in reindex(home.runner, gate="feedback", team_id=TEAM).reason


@pytest.mark.parametrize(
    "what",
    [{"user_id": "visitor"}, {"source_id": "gate"}, {"channel_id": "ops"}, {"user_id": "visitor", "channel_id": "ops"}],
)
def test_an_erasure_takes_the_thumbs_of_its_user_document_or_channel(api, what):
    thumb(api.admin, MARKER, "gate", team_id=TEAM, as_user="visitor")
    thumb(api.public, "another's", "pears")
    erase(api.home.services, TEAM, **what)
    assert (queries(api.home), files_holding(api.home, MARKER)) == (["another's"], [])


def test_retention_takes_old_thumbs_though_no_document_is_old(make_home, monkeypatch):
    api = Api(home := make_home())
    home.ingest(doc("pears", "pears", at=None))
    thumb(api.public, "new", "pears")
    monkeypatch.setattr(feedback, "now", lambda: now() - 40 * DAY)
    thumb(api.public, MARKER, "pears")
    set_rule(home.ledger, home.services.lake, TEAM, None, 30)
    assert apply_rules(home.services) == 0
    assert (queries(home), files_holding(home, MARKER)) == (["new"], [])


def test_a_restore_brings_thumbs_back_but_for_those_erased_since(api, make_home, tmp_path):
    home = api.home
    thumb(api.client(user_id="ada"), MARKER, "pears")
    thumb(api.public, "kept", "pears")
    back_up(home.services, str(tmp_path / "backup"))
    erase(home.services, TEAM, user_id="ada")
    for name in home.services.vectors.collections():
        home.services.vectors.drop(name)
    restored = make_home(rebuilding=True, milvus_alias=home.settings.milvus_alias)
    assert restore(restored.runner, str(tmp_path / "backup"))[1].total == 0
    assert (queries(restored), files_holding(restored, MARKER)) == (["kept"], [])
