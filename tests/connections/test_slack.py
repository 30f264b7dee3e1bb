"""Slack's stand-in, through the real commands and the listener, to what a search finds."""

import time
from contextlib import nullcontext

import pytest

from rag_ingest_dagster.cli import importing
from rag_ingest_dagster.connections import listening
from rag_ingest_dagster.connections.pulling import due_connections
from rag_ingest_dagster.health.access_log import read_access_log
from rag_ingest_dagster.health.health import health
from tests.connections.conftest import Connected, until
from tests.support.events import TEAM
from tests.support.exports import write_folder
from tests.support.slack import Slack
from tests.support.slack_workspace import APP_USER
from tests.support.traces import files_holding

DAY = 86400


@pytest.fixture
def connected(home, slack):
    slack.ada, slack.bo = slack.add_user("Ada"), slack.add_user("Bo")
    slack.general = slack.add_channel("general", members=[slack.ada])
    slack.board = slack.add_channel("board", True, [slack.ada, slack.bo])
    return Connected(home, slack).connect()


def import_export(connected, folder, *options):
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(importing, "opened", lambda: nullcontext(connected.home.services))
        return connected.json("import", "slack", str(folder), "--team", TEAM, *options)


def fill(slack):
    opener = slack.post(slack.general, slack.ada, f"pears :pear: for <@{slack.bo}> in <#{slack.general}>")
    slack.edit(slack.general, slack.post(slack.general, slack.bo, "ripe", thread=opener), "~ripe~ pears picked")
    slack.post(slack.board, slack.bo, "pears sold", file=("bill.txt", b"pears billed"))
    return {"pears 🍐 for @Bo in #general", "pears picked", "pears sold", "pears billed"}


def test_a_pull_after_an_import_doubles_nothing_and_brings_what_has_changed(connected, slack, tmp_path):
    texts, gone = fill(slack), slack.post(slack.general, slack.ada, "plums")
    lobby = slack.add_channel("lobby", invited=False)
    slack.post(lobby, slack.ada, "figs")
    import_export(connected, write_folder(tmp_path / "export", slack.export()))
    slack.delete(slack.general, gone)
    slack.leave(slack.board, slack.bo)
    slack.rate_limit(3)
    # Only the file's text is new. The channel that the app is not in stays as it was imported.
    assert connected.pull()["chunks_embedded"] == 1
    assert sorted(each.text for each in connected.home.chunks()) == sorted({*texts, "figs"})
    assert connected.read_by(slack.ada, "pears") == texts
    assert connected.read_by(slack.bo, "pears") == texts - {"pears sold", "pears billed"}
    assert connected.read_by(slack.bo, "figs") == {"figs"}
    assert [(each["name"], each["closed"]) for each in connected.view["unreadable"]] == [("lobby", False)]
    entries = read_access_log(connected.home.ledger, connected.home.services.lake, connected.home.settings, 100)
    actors = {(each["action"], each["actor"]) for each in entries if each["action"].startswith("channel.member")}
    assert actors == {("channel.member.added", "import"), ("channel.member.removed", "connection")}
    assert connected.pull("--all")["events"] == 0
    assert [files_holding(connected.home, each) for each in slack.environment.values()] == [[], []]


def test_connect_refuses_the_tokens_of_two_apps(home, slack, monkeypatch):
    slack.app_token = "xapp-1-A02-of-another-app"
    monkeypatch.setenv("SLACK_APP_TOKEN", slack.app_token)
    refusal = Connected(home, slack).json("connect", "slack", "--team", TEAM, *slack.connect_arguments, exit_code=2)
    assert ("of two apps" in refusal["error"], home.ledger.connections.all()) == (True, [])


def test_an_older_export_after_a_pull_changes_nothing(connected, slack, tmp_path):
    fill(slack)
    gone, edited = (slack.post(slack.general, slack.ada, text) for text in ("plums", "figs"))
    export = write_folder(tmp_path / "export", slack.export())
    connected.pull()
    slack.delete(slack.general, gone)
    slack.edit(slack.general, edited, "dates")
    slack.leave(slack.board, slack.bo)
    slack.change_user(slack.ada, deleted=True)
    connected.pull("--all")

    def shown():
        rows = [(each.source_id, each.text, each.url, each.visibility) for each in connected.home.chunks()]
        return sorted(rows), [connected.read_by(user, "pears") for user in (slack.ada, slack.bo)]

    before = shown()
    import_export(connected, export)
    assert shown() == before
    assert connected.messages()[edited].url.startswith(f"https://orchard.example/archives/{slack.general}/p")


def test_guests_outsiders_and_deactivated_users_have_their_narrower_reach(connected, slack):
    guest, far = slack.add_user("Cy", is_ultra_restricted=True), slack.add_user("Di", team_id="TFAR")
    slack.join(slack.board, far)
    for channel in (slack.general, slack.board, slack.add_channel("yard", members=[guest])):
        slack.post(channel, slack.ada, f"pears in {slack.channels[channel]['name']}")

    def reach(user):
        return {text.split()[-1] for text in connected.read_by(user, "pears")}

    connected.pull()
    assert [reach(user) for user in (slack.bo, guest, far)] == [{"general", "board", "yard"}, {"yard"}, {"board"}]
    with connected.listening():
        until(lambda: connected.view["state"] == "live")
        slack.change_user(slack.bo, deleted=True)
        slack.change_user(slack.ada, is_restricted=True)
        slack.change_user(guest, is_ultra_restricted=False)
        slack.join(slack.general, later := slack.add_user("Ed", team_id="TFAR"))
        wanted = {slack.bo: set(), slack.ada: {"general", "board"}, guest: {"general", "yard"}, later: {"general"}}
        until(lambda: {user: reach(user) for user in wanted} == wanted)


@pytest.mark.slow
def test_the_stream_brings_each_change_and_outlives_a_renewal_and_an_outage(connected, slack):
    general, ada = slack.general, slack.ada
    with connected.listening():
        until(lambda: connected.view["state"] == "live")
        first = slack.post(general, ada, "pears", file=("plan.txt", b"pears pruned"))
        connected.soon(lambda: connected.read_by(slack.bo, "pears") == {"pears", "pears pruned"})
        slack.disconnect()
        slack.edit(general, first, "pears picked")
        slack.delete_files(general, first, tells_message=False)
        connected.soon(lambda: connected.texts() == {"pears picked"})

        slack.cut_off(True)
        until(lambda: connected.view["state"] == "failing")
        reply = slack.post(general, ada, "pears sold", thread=first)
        slack.set_private(general, True)
        slack.cut_off(False)
        slack.rate_limit(3)
        connected.soon(lambda: connected.read_by(ada, "pears") == {"pears picked", "pears sold"})
        assert (connected.read_by(slack.bo, "pears"), connected.messages()[reply].thread_id) == (set(), first)

        slack.delete(general, first)
        until(lambda: connected.read_by(ada, "pears") == {"pears sold"})
        slack.leave(general, APP_USER)
        until(lambda: not connected.read_by(ada, "pears"))
        slack.join(general, APP_USER)
        connected.soon(lambda: connected.read_by(ada, "pears"))
        slack.delete_channel(general)
        connected.soon(lambda: not connected.texts())

        slack.revoke()
        until(lambda: connected.view["state"] == "revoked")
    assert health(connected.home.services, only=["connections"])[0].state == "failed"


@pytest.mark.slow
def test_without_the_app_token_it_polls_and_a_busy_channel_is_not_behind(connected, slack, monkeypatch):
    for name in ("_POLL_SECONDS", "_POLL_SECONDS_PER_CHANNEL", "_POLL_MEMBERS_SECONDS"):
        monkeypatch.setattr(listening, name, 0.1)
    slack.connect_arguments = slack.connect_arguments[:-2]
    old = [slack.post(slack.board, slack.ada, "figs", at=time.time() - days * DAY) for days in range(9, 0, -1)]
    connected.connect().pull()
    slack.calls.clear()
    with connected.listening():
        slack.edit(slack.board, old[-1], "pears")
        slack.post(slack.board, slack.ada, "pears picked", thread=old[-2])
        slack.post(slack.board, slack.ada, "pears late", thread=old[0])
        slack.post(slack.board, slack.ada, "pears sold")
        connected.soon(lambda: connected.read_by(slack.bo, "pears") == {"pears", "pears picked", "pears sold"})
        slack.leave(slack.board, slack.bo)
        until(lambda: not connected.read_by(slack.bo, "pears") and connected.view["state"] == "polling")
        assert due_connections(connected.home.ledger) == []
    connected.pull()
    assert ("pears late" in connected.texts(), slack.calls["apps.connections.open"]) == (True, 0)


def test_a_comparison_spares_what_a_free_plan_hides(connected, slack):
    old, recent = (slack.post(slack.general, slack.ada, f"day {n}", at=time.time() - n * DAY) for n in (95, 80))
    slack.post(slack.general, slack.ada, "late", thread=old)
    gone = slack.post(slack.general, slack.ada, "plums", thread=recent)
    connected.pull()
    slack.hidden_before = f"{time.time() - 90 * DAY:.6f}"
    slack.delete(slack.general, gone)
    connected.pull("--all")
    assert connected.texts() == {"day 95", "day 80", "late"}


def test_a_file_elsewhere_or_too_large_is_skipped_and_its_message_is_kept(make_home, slack):
    channel = slack.add_channel("general")
    slack.post(channel, APP_USER, "large", file=("large.txt", b"pears " * 400))
    slack.post(channel, APP_USER, "understated", file=("more.txt", b"pears " * 400))
    slack.post(channel, APP_USER, "elsewhere", file=("away.txt", b"pears"))
    _, understated, elsewhere = (file for file, _ in slack.files.values())
    with Slack() as other:
        understated["size"], elsewhere["url_private_download"] = 5, f"{other.origin}/file"
        connected = Connected(make_home(max_file_bytes=2000), slack).connect()
        problems = connected.pull()["problems"]
        assert not other.calls
    assert sorted((each["source_id"], each["status"]) for each in problems) == [(n, "Skipped") for n in slack.files]
    assert connected.texts() == {"large", "understated", "elsewhere"}
