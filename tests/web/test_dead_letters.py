"""Dead letters through the API and the command line: listed, opened, retried and dismissed."""

import json
import shutil
from contextlib import nullcontext

from typer.testing import CliRunner

from rag_ingest_dagster.cli.app import app
from rag_ingest_dagster.domain.clock import DAY, now
from rag_ingest_dagster.engine.batch import Share
from rag_ingest_dagster.upkeep import housekeeping
from rag_ingest_dagster.upkeep.erase import erase
from rag_ingest_dagster.upkeep.operations import rebuild
from tests.support.events import TEAM, doc, event, uploaded
from tests.upkeep.test_erase import MARKER, files_holding
from tests.web.client import Api, at


def broken(count):
    return [b'{"n": %d,%s}' % (number, b" " * (number % 7)) for number in range(count)]


def listed(api, **params):
    return api.admin.get("/dead-letters", params=params).json()


def act(api, verb, **params):
    response = api.admin.post(f"/dead-letters/{verb}", params=params)
    return response.json().get("count", response.status_code)


def test_they_come_newest_first_in_pages_and_by_cause(api):
    api.home.ingest(*broken(201), uploaded("lost", f"{TEAM}/absent.txt"))
    api.home.ingest(event("doc.upsert", event_id="e1", text="no id"))
    pages = [listed(api), listed(api, offset=200)]
    letters = [letter for page in pages for letter in page]
    assert ([len(page) for page in pages], len({letter["id"] for letter in letters})) == ([200, 3], 203)
    assert (letters[0]["event_id"], letters[1]["id"]) == ("e1", "lost")
    assert api.admin.get(at("dead-letters", letters[-1]["id"])).json()["before"] == '{"n": 0,'
    causes = api.admin.get("/dead-letter-causes").json()
    assert (causes[0], len(causes)) == ({"cause": "broken JSON", "count": 201}, 3)
    assert listed(api, cause="broken JSON", offset=199, limit=5) == letters[-2:]
    assert (listed(api, cause="missing doc_id"), listed(api, cause="other")) == (letters[:1], [])

    assert [act(api, "dismiss", **params) for params in ({}, {"ids": "1"}, {"id": "1"})] == [422, 422, 404]
    assert (act(api, "dismiss", cause="broken JSON"), act(api, "dismiss", id="e1")) == (201, 1)
    assert (listed(api), len(listed(api, dismissed=True, limit=999))) == (letters[1:2], 202)
    assert (api.home.ledger.journal.count_dead_letters(), act(api, "retry")) == (0, 1)
    assert (act(api, "retry", id=letters[0]["id"]), listed(api)) == (1, letters[:2])
    logged = [(each["action"], each["details"].get("count")) for each in api.admin.get("/access-log").json()]
    assert logged[:5] == [
        ("dead-letters.retried", 1),
        ("dead-letters.retried", 1),
        ("dead-letters.dismissed", 1),
        ("dead-letters.dismissed", 201),
        ("dead-letters.read", None),
    ]


def test_a_retry_takes_only_what_was_chosen(make_home):
    home = make_home(max_tags=1)
    home.ingest(*(doc(name, "apples", tags=["a", "b"], event_id=name) for name in ("one", "two", "three")))
    api = Api(home.reopened(max_tags=2))
    assert (act(api, "dismiss", id="three"), act(api, "retry", id="one")) == (1, 1)
    api.home.settle()
    assert (list(api.home.texts()), [letter["event_id"] for letter in listed(api)]) == (["one"], ["two"])
    assert act(api, "retry", cause=listed(api)[0]["cause"]) == 1
    api.home.settle()
    assert (sorted(api.home.texts()), listed(api)) == (["one", "two"], [])


def test_a_dismissal_outlasts_a_rerun_compaction_and_the_ledger_but_not_a_new_failure(api, monkeypatch):
    home = api.home
    for each in (*broken(3), uploaded("lost", f"{TEAM}/absent.txt")):
        home.ingest(each)
    assert (act(api, "dismiss", all=True), act(api, "retry", id=listed(api, dismissed=True)[-1]["id"])) == (4, 1)

    def state(api):
        aside = listed(api, dismissed=True)
        return listed(api), [api.admin.get(at("dead-letters", letter["id"])).json() for letter in aside]

    before = state(api)
    assert [len(each) for each in before] == [1, 3]
    home.ingest(*broken(3))
    home.runner.work(Share(home.ledger.journal.partitions()))
    monkeypatch.setattr(housekeeping, "now", lambda: now() + 2 * DAY)
    assert (housekeeping.compact(home.ledger, home.services.lake, home.settings) >= 3, state(api)) == (True, before)
    home = home.reopened(rebuilding=True)
    shutil.rmtree(home.settings.home / "ledger")
    rebuild(home.runner)
    api = Api(home)
    assert state(api) == before
    home.ingest(uploaded("lost", f"{TEAM}/also-absent.txt", at=5))
    assert [letter["id"] for letter in listed(api)][:1] == ["lost"]
    home.close()


def test_an_erasure_reaches_a_dismissed_one(api):
    api.home.ingest(event("doc.upsert", text=MARKER, user_id="u1"))
    (letter,) = listed(api)
    assert (act(api, "dismiss", id=letter["id"]), bool(files_holding(api.home, MARKER))) == (1, True)
    erase(api.home.services, TEAM, user_id="u1")
    assert (files_holding(api.home, MARKER), listed(api, dismissed=True)) == ([], [])
    assert api.admin.get(at("dead-letters", letter["id"])).status_code == 404


def test_the_command_takes_every_id_that_is_shown(api, monkeypatch):
    def run(*arguments, exit_code=0):
        result = CliRunner().invoke(app, ["dead-letters", *arguments], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    monkeypatch.setattr("rag_ingest_dagster.cli.dead_letters.opened", lambda: nullcontext(api.home.services))
    twins = [uploaded("lost", f"{team}/absent.txt", team=team) for team in (TEAM, "meadow")]
    api.home.ingest(*broken(60), *twins)
    api.home.ingest(b'{\n"a": \xff}', wrong := doc("d", 7, event_id="e1"))
    letters = listed(api)
    assert json.loads(run("--json").stdout) == letters
    assert "1 to 50 of 64" in run().stdout
    assert json.loads(run("--causes", "--json").stdout) == api.admin.get("/dead-letter-causes").json()
    shown = run("--show", letters[1]["id"])
    assert (shown.stdout_bytes, "line 2, column 6" in shown.stderr) == (b'{\n"a": \xff}\n', True)
    assert [json.loads(run("--show", name).stdout) for name in (letters[0]["id"], "e1")] == [wrong, wrong]
    assert "name the team" in run("--show", "lost", exit_code=2).stderr
    assert api.admin.get("/dead-letters/lost").status_code == 409
    assert json.loads(run("--show", "lost", "--team", "meadow").stdout) == twins[1]
    assert "--all" in run("--dismiss", exit_code=2).stderr
    assert "--causes" in run("--dismiss", "--cause", "broken", exit_code=2).stderr
    assert "Dismissed 60" in run("--dismiss", "--cause", "broken JSON").stdout
    assert json.loads(run("--retry", "--id", "e1", "--json", exit_code=1).stdout) == letters[:1]
    assert json.loads(run("--dismiss", "--all", "--json").stdout) == {"dismissed": 4}
    assert run("--retry").stdout == "No dead letters.\n"
