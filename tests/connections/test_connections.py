"""What every kind of connection shares, tried on a real Synapse."""

import shutil
from contextlib import ExitStack
from dataclasses import replace

import dagster as dg
import pytest

from rag_ingest_dagster.connections import listening
from rag_ingest_dagster.connections.pulling import due_connections
from rag_ingest_dagster.domain.clock import DAY, now
from rag_ingest_dagster.health.diagnosis import diagnose
from rag_ingest_dagster.health.explain import explain
from rag_ingest_dagster.health.health import health
from rag_ingest_dagster.health.status import status
from rag_ingest_dagster.orchestration.build import definitions_for
from rag_ingest_dagster.sources.connections import matrix as module
from rag_ingest_dagster.upkeep.backup import back_up
from rag_ingest_dagster.upkeep.erase import erase
from rag_ingest_dagster.upkeep.lake_check import check_lake
from rag_ingest_dagster.upkeep.operations import rebuild, restore
from tests.connections.conftest import Connected, until
from tests.support.events import TEAM
from tests.support.servers import HOST, free_port
from tests.support.traces import files_holding
from tests.web.client import Api

pytestmark = pytest.mark.services


def finding(home):
    return health(home.services, only=["connections"])[0]


@pytest.fixture
def board(matrix):
    """A private room with one message."""
    room = matrix.add_channel("board", True, [])
    matrix.post(room, matrix.owner, "pears")
    return room


def test_connect_stores_no_secret_and_connecting_again_adds_none(connected, matrix, board):
    connected.pull()
    assert files_holding(connected.home, *matrix.environment.values()) == []
    (listed,) = connected.connect().json("connections")
    assert [listed[name] for name in ("kind", "team_id", "state", "channels")] == ["matrix", TEAM, "idle", 1]
    assert connected.json("connections", "--remove", connected.id) == []
    assert connected.texts() == {"pears"}
    assert "no connection" in connected.pull(exit_code=2)["error"]
    assert [each["action"] for each in connected.home.ledger.access_log.newest(1, 0)] == ["connection.removed"]


def test_connect_says_what_is_wrong_and_records_nothing(home, matrix, monkeypatch, tmp_path):
    commands, ((variable, token),) = Connected(home, matrix), matrix.environment.items()
    monkeypatch.setenv("RAG_WRONG", "syt_wrong")
    monkeypatch.setenv("RAG_SPACED", "syt two")
    for url, name, exit_code, cause in [
        (matrix.url, "RAG_UNSET", 2, "RAG_UNSET is not set"),
        (matrix.url, token, 2, "is not set"),
        (matrix.url, "xoxb-1-2", 2, "not the token"),
        (matrix.url, "RAG_WRONG", 2, "refuses the token"),
        (matrix.url, "RAG_SPACED", 2, "copy the token again"),
        (matrix.url.replace("//", "//ada:secret@"), variable, 2, "no password"),
        (f"http://{HOST}:{free_port()}", variable, 1, "cannot be reached"),
        (f"{matrix.url}/other", variable, 1, "its client API"),
    ]:
        result = commands.run(
            "connect", "matrix", "--team", TEAM, "--url", url, "--token-env", name, exit_code=exit_code
        )
        assert cause in result.output
        assert token not in result.output
    assert "--url" in commands.run("connect", "matrix", "--team", TEAM, "--token-env", variable, exit_code=2).output
    assert commands.json("connections") == []
    monkeypatch.delenv(variable)
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text(f'{variable}="{token}"\r\n', encoding="utf-8-sig")
    assert commands.connect().view["state"] == "new"


def test_history_comes_newest_first_and_goes_on_where_it_stopped(connected, matrix, monkeypatch):
    monkeypatch.setattr(module, "PAGE_EVENTS", 2)
    room = matrix.add_channel("general", False, [])
    for number in range(7):
        matrix.post(room, matrix.owner, f"note {number}")

    def pages():
        return [path for path in matrix.relay.requests if "m.room.message" in path and "/messages" in path]

    matrix.relay.before = lambda _: matrix.cut_off(len(pages()) > 2)
    assert "cannot be reached" in connected.pull(exit_code=1)["error"]
    assert connected.texts() == {f"note {number}" for number in (3, 4, 5, 6)}
    assert (connected.view["state"], finding(connected.home).state) == ("failing", "warning")
    matrix.relay.before = lambda _: None
    matrix.cut_off(False)
    matrix.post(room, matrix.owner, "note 7")
    matrix.rate_limit(5)
    result = connected.pull()
    assert (result["messages"], result["duplicates"], len(connected.texts())) == (4, 0, 8)
    assert (connected.view["state"], finding(connected.home).state) == ("idle", "ok")


def test_a_comparison_deletes_what_is_absent_only_after_a_whole_listing(connected, matrix, monkeypatch):
    room = matrix.add_channel("general", False, [])
    ids = [matrix.post(room, matrix.owner, f"note {number}") for number in range(4)]
    connected.pull()
    history, hidden = module.Matrix.history, {ids[0], ids[3]}

    def lacking(*arguments):
        page = history(*arguments)
        return replace(page, entries=[each for each in page.entries if each.id not in hidden])

    monkeypatch.setattr(module, "PAGE_EVENTS", 2)
    monkeypatch.setattr(module.Matrix, "history", lacking)
    matrix.relay.before = lambda path: matrix.cut_off("from=" in path and "m.room.message" in path)
    connected.pull("--all", exit_code=1)
    assert len(connected.texts()) == 4
    matrix.relay.before = lambda _: matrix.cut_off(False)
    connected.pull("--all")
    assert connected.texts() == {"note 1", "note 2"}
    hidden.clear()
    connected.pull("--all")
    assert (len(connected.texts()), connected.pull("--all")["events"]) == (4, 0)


def test_a_name_that_changes_and_changes_back_is_followed(connected, matrix, board):
    for name in ("Ada", "Bo", "Ada", "Bo"):
        matrix.set_name(matrix.owner, name)
        connected.pull("--all")
        assert [each.author_name for each in connected.home.chunks()] == [name]
        assert connected.pull("--all")["events"] == 0


def test_a_revoked_token_fails_its_finding_closes_its_channels_and_hurts_no_other(
    connected, matrix, make_matrix, monkeypatch
):
    home, other = connected.home, Connected(connected.home, make_matrix(), "other").connect()
    room, theirs = (each.add_channel("general", False, []) for each in (matrix, other.world))
    matrix.post(room, matrix.owner, "pears")
    connected.pull()
    matrix.revoke()
    other.world.post(theirs, other.world.owner, "plums")
    assert "refuses the token" in connected.pull(exit_code=1)["error"]
    assert (connected.view["state"], other.view["state"], other.texts()) == ("revoked", "idle", {"plums"})
    assert (finding(home).state, connected.read_by(matrix.owner, "pears")) == ("failed", set())
    assert [each["state"] for each in status(home.services)["connections"] if each["team_id"] == TEAM] == ["revoked"]
    tried = {each.name: each.state for each in diagnose(home.services, lambda: None)}
    assert (tried[connected.id], tried[other.id]) == ("failed", "ok")
    api = Api(home)
    assert f'rag_connection_up{{connection="{connected.id}"}} 0.0' in api.admin.get("/metrics").text
    assert {each["state"] for each in api.admin.get("/connections").json()} == {"revoked", "idle"}
    assert api.public.get("/connections").status_code == 403

    (variable,) = matrix.environment
    monkeypatch.setenv(variable, *other.world.environment.values())
    assert "a variable of its own" in connected.pull(exit_code=1)["error"]
    monkeypatch.setenv(variable, matrix.new_token())
    connected.pull()
    assert (finding(home).state, connected.read_by("anybody", "pears")) == ("ok", {"pears"})


def test_a_new_token_in_the_file_outranks_a_refused_one_in_the_environment(connected, matrix, tmp_path, monkeypatch):
    matrix.post(matrix.add_channel("general", False, []), matrix.owner, "pears")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(listening, "_REFUSED_SECONDS", 0.1)
    (variable,) = matrix.environment
    (tmp_path / ".env").write_text(f"{variable}=wrong\n")
    connected.pull()
    matrix.revoke()
    with connected.listening():
        until(lambda: connected.view["state"] == "revoked")
        (tmp_path / ".env").write_text(f"{variable}={matrix.new_token()}\n")
        connected.soon(lambda: connected.read_by("anybody", "pears"))
    connected.pull()


def test_an_outage_closes_private_channels_only_after_a_day(connected, matrix, board):
    connected.pull()
    matrix.cut_off(True)
    connected.pull(exit_code=1)
    assert connected.read_by(matrix.owner, "pears") == {"pears"}
    connected.home.ledger.connections.note(connected.id, failing_since=now() - 2 * DAY, members_at=now() - 2 * DAY)
    connected.pull(exit_code=1)
    assert (finding(connected.home).state, connected.read_by(matrix.owner, "pears")) == ("failed", set())


@pytest.mark.parametrize("way", ["rebuild", "restore"])
def test_a_new_ledger_still_closes_the_channel_that_the_account_has_left(
    connected, matrix, board, make_home, tmp_path, way
):
    connected.pull()
    home = connected.home
    if way == "restore":
        back_up(home.services, str(tmp_path / "backup"))
        for name in home.services.vectors.collections():
            home.services.vectors.drop(name)
        connected.home = make_home(milvus_alias=home.settings.milvus_alias, rebuilding=True)
        restore(connected.home.runner, str(tmp_path / "backup"))
    else:
        home.services.close()
        shutil.rmtree(home.settings.home / "ledger")
        connected.home = home.reopened(rebuilding=True)
        rebuild(connected.home.runner)
    assert connected.read_by(matrix.owner, "pears") == {"pears"}
    matrix.leave(board, matrix.account)
    connected.pull()
    assert (finding(connected.home).state, connected.read_by(matrix.owner, "pears")) == ("warning", set())
    (source_id,) = connected.messages()
    assert "has closed" in explain(connected.home.services, source_id, TEAM)["connections"][0]


def test_the_audit_sees_a_lost_record(connected):
    path = f"connections/{connected.id}.json"
    (connected.home.settings.home / "lake" / path).unlink()
    assert check_lake(connected.home.ledger, connected.home.services.lake) == {path: "missing"}


def test_what_was_erased_stays_out_and_an_erased_team_loses_its_connections(connected, matrix):
    ada = matrix.add_user("Ada")
    matrix.set_name(ada, "Ada Pomar")
    room = matrix.add_channel("general", False, [ada])
    matrix.post(room, ada, "quinces", file=("notes.txt", b"medlars"))
    matrix.post(room, matrix.owner, "pears")
    connected.pull()
    erase(connected.home.services, TEAM, user_id=ada)
    connected.pull("--all")
    assert [files_holding(connected.home, each) for each in ("quinces", "medlars", "Pomar")] == [[], [], []]
    assert connected.texts() == {"pears"}
    erase(connected.home.services, TEAM)
    assert (connected.json("connections"), files_holding(connected.home, matrix.account)) == ([], [])


def test_only_the_leading_live_run_listens_and_the_next_catches_up(connected, matrix, board):
    def listeners():
        return connected.home.ledger.leases.of_purpose(f"listen:{connected.id}")

    with ExitStack() as runs:
        first_leads = runs.enter_context(connected.listening())
        until(lambda: connected.view["state"] == "live")
        (held,) = listeners()
        runs.enter_context(connected.listening())
        matrix.post(board, matrix.owner, "plums")
        connected.soon(lambda: connected.texts() == {"pears", "plums"})
        assert [each.id for each in listeners()] == [held.id]
        matrix.cut_off(True)
        until(lambda: connected.view["state"] == "failing")
        first_leads.clear()
        until(lambda: held.id not in [each.id for each in listeners()])
        matrix.post(board, matrix.owner, "figs")
        matrix.cut_off(False)
        connected.soon(lambda: "figs" in connected.texts() and connected.view["state"] == "live")
        connected.run("connections", "--remove", connected.id)
        until(lambda: not listeners())


def test_a_service_without_a_stream_is_polled(connected, matrix, board, monkeypatch):
    monkeypatch.setattr(module.Matrix, "streams", False)
    for name in ("_POLL_SECONDS", "_POLL_SECONDS_PER_CHANNEL", "_POLL_MEMBERS_SECONDS"):
        monkeypatch.setattr(listening, name, 0.1)
    matrix.join(board, ada := matrix.add_user("Ada"))
    with connected.listening():
        until(lambda: connected.view["state"] == "polling")
        matrix.post(board, ada, "plums")
        connected.soon(lambda: connected.read_by(ada, "plums"))
        matrix.leave(board, ada)
        until(lambda: not connected.read_by(ada, "plums"))


def test_the_schedule_asks_for_a_run_when_a_pull_is_due_and_the_lineage_shows_it(connected, board):
    home = connected.home
    definitions, key = definitions_for(home.settings, lambda: home.services), dg.AssetKey("connections")
    assert definitions.resolve_asset_graph().get(dg.AssetKey("raw_events")).parent_keys == {key}

    def tick():
        context = dg.build_schedule_context(home.instance, repository_def=definitions.get_repository_def())
        return definitions.resolve_schedule_def("pull_schedule").evaluate_tick(context).run_requests

    (request,) = tick()
    home.execute("pull", request.run_config, tags=request.tags)
    home.settle()
    shown = home.instance.get_latest_materialization_event(key).asset_materialization.metadata
    assert (connected.texts(), shown["messages_read"].value, tick()) == ({"pears"}, 1, [])
    assert "pears" not in repr(shown)
    for change in ({"tried_at": now() - 300_000_000}, {"gap_at": now()}):
        home.ledger.connections.note(connected.id, **{"tried_at": now()} | change)
        assert len(due_connections(home.ledger)) == 1
