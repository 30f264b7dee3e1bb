"""The Slack module by itself, against the stand-in."""

import json
import logging
import queue
import threading
import time
from contextlib import closing, contextmanager

import pytest
from slack_sdk import WebClient
from slack_sdk.socket_mode import SocketModeClient

from rag_ingest_dagster.domain.errors import TerminalError, TransientError
from rag_ingest_dagster.sources.connections import slack as module
from rag_ingest_dagster.sources.connections.protocol import (
    ChannelChanged,
    ChannelDeleted,
    FileDeleted,
    Left,
    Link,
    Missed,
    RevokedError,
    UnreadableChannelError,
    UserChanged,
)
from rag_ingest_dagster.sources.connections.slack import SCOPES, open_chat
from rag_ingest_dagster.sources.exports.records import Attachment, Deletion, Message
from tests.support.slack import MANIFEST, Slack
from tests.support.slack_workspace import APP_USER, TEAM

DAY = 86400


@pytest.fixture
def slack():
    with Slack(page_size=3) as slack:
        slack.waits, slack.ada = [], slack.add_user("Ada")
        slack.general = slack.add_channel("general", members=[slack.ada])
        yield slack


def opened(slack, **changes):
    link = {"url": slack.url, "token": slack.token, "app_token": slack.app_token, "wait": slack.waits.append}
    return closing(open_chat(Link(**link | changes)))


@pytest.fixture
def chat(slack):
    with opened(slack) as chat:
        chat.check()
        yield chat


def pages_of(chat, channel, since=None):
    pages = [chat.history(channel, since, None)]
    while pages[-1].older:
        pages.append(chat.history(channel, since, pages[-1].older))
    return pages


def messages_of(chat, channel, since=None):
    entries = (each for page in pages_of(chat, channel, since) for each in page.entries)
    return {each.id: each for each in entries if isinstance(each, Message)}


def answer(**said):
    return 200, {}, json.dumps(said).encode()


def test_the_manifest_asks_for_the_scopes_that_are_checked_and_for_addresses():
    assert set(MANIFEST["oauth_config"]["scopes"]["bot"]) == {*SCOPES, "users:read.email"}


def test_the_check_names_all_that_is_missing_and_no_secret(slack, chat):
    assert chat.check().id == TEAM
    for url in (slack.origin, slack.url.rstrip("/")):
        with opened(slack, url=url) as other:
            assert other.check().name == "orchard.example"
    slack.scopes -= {"files:read", "groups:history", "users:read.email"}
    with opened(slack, app_token=slack.token) as other, pytest.raises(RevokedError) as refusal:
        other.check()
    assert "scopes files:read, groups:history;" in str(refusal.value)
    assert ("connections:write" in str(refusal.value), slack.token in str(refusal.value)) == (True, False)
    with opened(slack, token=slack.app_token, app_token=None) as other, pytest.raises(RevokedError, match="xoxb-"):
        other.check()


def test_listings_are_whole_through_pages_and_rate_limits(slack, chat):
    guest, gone = slack.add_user("Bo", is_restricted=True), slack.add_user("Cy", deleted=True)
    far = slack.add_user("Di", team_id="TFAR")
    board = slack.add_channel("board", True, [slack.ada, guest, gone])
    lobby, secret = (slack.add_channel(name, name == "secret", invited=False) for name in ("lobby", "secret"))
    slack.rate_limit(2)
    chat.check()
    slack.rate_limit(2, seconds=7)
    users = dict(chat.users())
    assert (set(users), slack.waits) == ({APP_USER, slack.ada, guest, gone}, [0, 0, 7, 7])
    assert (users[guest]["guest"], users[gone]["active"], users[slack.ada]["email"]) == (True, False, "ada@example.org")
    assert (chat.user(far)["guest"], chat.user(slack.ada)["guest"], chat.user("UNONE")) == (True, False, {})
    assert {each.id: (each.private, bool(each.unreadable)) for each in chat.channels()} == {
        slack.general: (False, False),
        board: (True, False),
        lobby: (False, True),
    }
    assert chat.members(board) == {APP_USER, slack.ada, guest, gone}
    assert (chat.channel(secret).deleted, "cannot see" in chat.channel(secret).unreadable) == (False, True)
    with pytest.raises(UnreadableChannelError, match="invite"):
        chat.history(lobby, None, None)


def test_history_has_every_message_and_reply_newest_first(slack, chat):
    general, far = slack.general, slack.add_user("Juniper", team_id="TFAR")
    opener = slack.post(general, slack.ada, "When?")
    posts = [slack.post(general, slack.ada, f"Said {n} to <@{far}>") for n in range(7)]
    replies = [slack.post(general, far, f"Reply {n}", thread=opener) for n in range(7)]
    slack.delete(general, opener)
    slack.add_user("slackbot", id="USLACKBOT")
    list(chat.users())
    pages, found = pages_of(chat, general), messages_of(chat, general)
    assert ([each.id for each in pages[0].entries], set(found)) == (posts[:3:-1], {*posts, *replies})
    assert [(each.id, each.exact) for each in pages[-1].entries if isinstance(each, Deletion)] == [(opener, False)]
    assert (found[posts[0]].text, found[replies[0]].author_name, slack.calls["users.info"]) == (
        "Said 0 to @Juniper",
        "Juniper",
        1,
    )
    digits, thread = replies[0].partition(":")[2].replace(".", ""), opener.partition(":")[2]
    assert (
        found[replies[0]].url
        == f"https://orchard.example/archives/{general}/p{digits}?thread_ts={thread}&cid={general}"
    )


def test_a_catch_up_finds_replies_to_older_threads_and_reads_no_quiet_one(slack, chat):
    general, start = slack.general, time.time()
    posts = [slack.post(general, slack.ada, f"Day {days}", at=start - days * DAY) for days in range(100, 0, -5)]
    for opener in posts:
        slack.post(general, slack.ada, "Then", thread=opener, at=start - DAY)
    since = chat.history(general, None, None).mark
    late, new = slack.post(general, slack.ada, "Late", thread=posts[-5]), slack.post(general, slack.ada, "New")
    slack.calls.clear()
    assert {late, new} <= set(messages_of(chat, general, since))
    assert (slack.calls["conversations.replies"], slack.calls["conversations.history"]) == (1, 3)


def test_a_page_ends_after_some_threads_or_many_replies(slack, chat, monkeypatch):
    monkeypatch.setattr(module, "THREADS_IN_A_PAGE", 2)
    monkeypatch.setattr(module, "PAGE", 6)
    slack.page_size, posts = 1000, set()
    for replies in (1, 1, 1, 1, 1, 9):
        posts.add(opener := slack.post(slack.general, slack.ada, "When?"))
        posts.update(slack.post(slack.general, slack.ada, "Then", thread=opener) for _ in range(replies))
    # The last has the notice that the app has joined.
    assert [len(page.entries) for page in pages_of(chat, slack.general)] == [10, 4, 4, 3]
    assert set(messages_of(chat, slack.general)) == posts


def test_pages_that_never_end_are_an_outage(slack, chat):
    slack.overrides["/api/conversations.history"] = answer(ok=True, messages=[{"ts": "5.000000"}], has_more=True)
    with pytest.raises(TransientError, match="back in time"):
        pages_of(chat, slack.general)


def test_what_a_free_plan_hides_is_not_taken_as_deleted(slack, chat):
    _, shown = (slack.post(slack.general, slack.ada, "Old", at=time.time() - days * DAY) for days in (95, 80))
    slack.hidden_before = f"{time.time() - 90 * DAY:.6f}"
    assert pages_of(chat, slack.general)[-1].hidden_before == messages_of(chat, slack.general)[shown].sent_at


@pytest.mark.parametrize(
    "given",
    [
        answer(ok=True),
        answer(ok=True, messages=[], has_more=True),
        answer(ok=True, messages=[], has_more=True, response_metadata={"next_cursor": "same"}),
        answer(ok=False, error="internal_error"),
        (503, {}, b"<html>secret words</html>"),
        (200, {}, b'{"ok": true, "messages": [{"text": "secret words'),
        (200, {"Content-Length": 99}, b"{}"),
        (200, {}, b'["secret words"]'),
    ],
)
def test_a_partial_or_senseless_answer_is_an_outage_and_is_not_quoted(slack, chat, caplog, given):
    caplog.set_level(logging.DEBUG)
    slack.overrides["/api/conversations.history"] = given
    with pytest.raises(TransientError) as failure:
        chat.history(slack.general, None, None)
    assert "secret" not in str(failure.value) + caplog.text


def test_files_come_only_from_slacks_own_hosts(slack, chat):
    def fetched(address):
        return b"".join(chat.download(Attachment("F", "a", address)))

    posted = slack.post(slack.general, slack.ada, "", file=("план.txt", b"Prune"))
    [file] = messages_of(chat, slack.general)[posted].files
    slack.rate_limit(1)
    slack.overrides["/moved"] = 302, {"Location": file.path}, b""
    assert (fetched(f"{slack.origin}/moved"), file.size, slack.waits) == (b"Prune", 5, [0])
    with Slack() as other:
        slack.overrides["/away"] = 302, {"Location": f"{other.origin}/file"}, b""
        for address in (f"{other.origin}/file", f"{slack.origin}/away"):
            with pytest.raises(TerminalError, match="own hosts"):
                fetched(address)
        assert not other.calls
    slack.overrides["/cut"] = 200, {"Content-Length": 99}, b"Pru"
    with pytest.raises(TransientError):
        fetched(f"{slack.origin}/cut")
    slack.scopes.remove("files:read")
    with pytest.raises(TerminalError, match="does not give"):
        fetched(file.path)


def test_a_shared_channels_file_is_looked_up_and_one_kept_elsewhere_is_left(slack, chat):
    slack.post(slack.general, slack.ada, "", file=("plan.txt", b"Prune"))
    files = [
        {"id": next(iter(slack.files)), "file_access": "check_file_info"},
        {"id": "FDRIVE", "name": "Budget", "is_external": True, "url_private": "https://drive.example/1"},
    ]
    posted = slack.post(slack.general, slack.ada, "", files=files)
    found = messages_of(chat, slack.general)[posted]
    assert ([each.name for each in found.files], found.text) == (["plan.txt"], "plan.txt\nBudget")
    slack.overrides["/api/files.info"] = answer(ok=False, error="access_denied")
    assert messages_of(chat, slack.general)[posted].files == []


@contextmanager
def heard(chat):
    """Gives a function for the next news, or the error that ended the stream."""
    news, stop = queue.SimpleQueue(), threading.Event()

    def listen():
        try:
            chat.listen(lambda some: [news.put(each) for each in some], stop)
        except Exception as error:
            news.put(error)

    thread = threading.Thread(target=listen)
    thread.start()
    try:
        assert news.get(timeout=60) == Missed()
        yield lambda: news.get(timeout=60)
    finally:
        stop.set()
        thread.join()


def test_the_stream_says_what_history_would(slack, chat):
    general, ada = slack.general, slack.ada
    chat.channels()
    with heard(chat) as following:
        posted = slack.post(general, ada, "Pick on Monday", file=("plan.txt", b"Prune"))
        for change in (
            lambda: None,
            lambda: slack.edit(general, posted, "On Tuesday"),
            lambda: slack.delete_files(general, posted),
        ):
            change()
            if not slack.files:
                assert isinstance(following(), FileDeleted)
            assert following() == messages_of(chat, general)[posted]
        reply = slack.post(general, ada, "Why?", thread=posted)
        assert following().thread_id == posted
        for gone in (posted, reply):
            slack.delete(general, gone)
            assert (type(found := following()), found.id, found.exact) == (Deletion, gone, True)
        slack.delete(general, f"{general}:{min(slack.messages[general])}")
        said = {"type": "message", "channel": general, "channel_type": "channel", "text": "Theirs", "ts": "1.000001"}
        slack.emit(said, team="TOTHER")
        slack.leave(general, ada)
        slack.change_user(ada, deleted=True)
        slack.rename(general, "everyone")
        slack.channels[general]["is_private"] = True
        slack.post(general, ada, "Among us")
        slack.delete_channel(general)
        assert [following() for _ in range(4)] == [Left(general, ada), UserChanged(ada), *[ChannelChanged(general)] * 2]
        assert (following().text, following()) == ("Among us", ChannelDeleted(general))
        slack.wait_until(lambda: not slack.unacknowledged)
        slack.revoke()
        assert isinstance(following(), RevokedError)


def test_a_renewed_socket_loses_nothing_and_a_dropped_one_ends_the_stream(slack, chat):
    with heard(chat) as following:
        slack.disconnect()
        posts, found = {slack.post(slack.general, slack.ada, f"Said {n}") for n in range(20)}, set()
        while found != {*posts, None}:
            found.add(getattr(following(), "id", None))
        slack.cut_off(True)
        while isinstance(last := following(), Message):
            pass
        assert isinstance(last, TransientError)


def test_what_could_not_be_captured_is_not_acknowledged_and_comes_again(slack, chat):
    def fail(news):
        if Missed() in news:
            slack.post(slack.general, slack.ada, "Once more")
        elif news:
            raise TransientError("the ledger is away")

    with pytest.raises(TransientError, match="ledger"):
        chat.listen(fail, threading.Event())
    with heard(chat) as following:
        assert following().text == "Once more"


def test_slacks_own_client_understands_the_stand_in(slack):
    requests, web = queue.SimpleQueue(), WebClient(slack.token, slack.url)
    web.proxy = None
    with closing(SocketModeClient(slack.app_token, web_client=web, auto_reconnect_enabled=False)) as client:
        client.proxy = None
        client.message_listeners.append(lambda _, frame, __: frame["type"] == "hello" and slack.add_user("Bo"))
        client.socket_mode_request_listeners.append(lambda _, request: requests.put(request))
        client.connect()
        assert requests.get(timeout=60).payload["event"]["type"] == "team_join"
        slack.cut_off(True)
    slack.cut_off(False)
    slack.add_user("Cy")
    assert [len(page["members"]) for page in web.users_list(limit=200)] == [3, 1]
