"""Matrix's own rules, on a real Synapse."""

import pytest

from rag_ingest_dagster.sources.connections import matrix as module
from rag_ingest_dagster.upkeep.erase import erase
from tests.connections.conftest import Connected, until
from tests.support.events import TEAM
from tests.support.traces import files_holding

pytestmark = pytest.mark.services


def test_messages_have_their_ids_authors_threads_links_and_files(connected, matrix):
    ada, bo = matrix.add_user("Ada"), matrix.add_user("Bo")
    room = matrix.add_channel("врожай", False, [ada, bo])
    root = matrix.post(room, ada, "Коли збираємо груші?")
    reply = matrix.post(room, bo, "El lunes, temprano.", thread=root)
    answering = {"m.relates_to": {"m.in_reply_to": {"event_id": root}}}
    quoting = matrix.send(
        room, bo, {"msgtype": "m.text", "body": f"> <{ada}> Коли\n> груші?\n\nOr Friday.", **answering}
    )
    shared = matrix.post(room, ada, "The plan", file=("plan.txt", b"Ladders stand in the barn."))
    matrix.send(room, bo, {"m.relates_to": {"rel_type": "m.annotation", "event_id": root, "key": "👍"}}, "m.reaction")
    result = connected.pull()
    found = connected.messages()
    assert {name: (c.text, c.user_id, c.author_name, c.thread_id, c.reply_to) for name, c in found.items()} == {
        root: ("Коли збираємо груші?", ada, "Ada", None, None),
        reply: ("El lunes, temprano.", bo, "Bo", root, root),
        quoting: ("Or Friday.", bo, "Bo", None, root),
        shared: ("The plan", ada, "Ada", None, None),
        f"{shared}:file": ("Ladders stand in the barn.", ada, "Ada", None, None),
    }
    assert {(each.channel_id, each.visibility) for each in found.values()} == {(room, "public")}
    assert found[root].url == f"https://matrix.to/#/{room}/{root}?via=localhost"
    assert (result["messages"], result["chunks_written"], result["dead_letters"]) == (4, 5, 0)
    assert connected.home.ledger.channels.one(TEAM, room).name == "врожай"
    assert connected.pull("--all")["events"] == 0


def test_only_a_room_that_anybody_may_join_is_open(connected, matrix):
    ada, bo = matrix.add_user("Ada"), matrix.add_user("Bo")
    rooms = {name: matrix.add_channel(name, name != "open", [ada]) for name in ("open", "invite", "knock")}
    matrix.set_state(rooms["knock"], "join_rules", join_rule="knock")
    matrix.invite(rooms["invite"], bo)
    for name, room in rooms.items():
        matrix.post(room, ada, f"pears {name}")
    connected.pull()
    assert connected.read_by(ada, "pears") == {"pears open", "pears invite", "pears knock"}
    assert connected.read_by(bo, "pears") == {"pears open"}
    matrix.leave(rooms["invite"], ada)
    matrix.set_private(rooms["open"], True)
    connected.pull()
    assert (connected.read_by(ada, "pears"), connected.read_by(bo, "pears")) == ({"pears open", "pears knock"}, set())


def test_only_the_author_edits_and_a_redacted_edit_is_undone(connected, matrix):
    ada, bo = matrix.add_user("Ada"), matrix.add_user("Bo")
    room = matrix.add_channel("general", False, [ada, bo])
    kept, gone = matrix.post(room, ada, "first"), matrix.post(room, ada, "doomed")
    connected.pull()
    matrix.edit(room, kept, "second")
    last = matrix.edit(room, kept, "third")
    matrix.edit(room, kept, "forged", user=bo)
    matrix.edit(room, gone, "still doomed")
    matrix.delete(room, gone)
    connected.pull()
    assert connected.texts() == {"third"}
    matrix.delete(room, last)
    connected.pull()
    assert connected.texts() == {"second"}
    void = {"msgtype": "m.text", "body": "* void", "m.relates_to": {"rel_type": "m.replace", "event_id": kept}}
    matrix.send(room, ada, void)
    assert (connected.pull("--all")["events"], connected.texts()) == (0, {"second"})


@pytest.mark.parametrize("visibility", ["joined", "invited"])
def test_hidden_history_stays_hidden_from_a_later_member(connected, matrix, visibility):
    ada, bo, cy = (matrix.add_user(name) for name in ("Ada", "Bo", "Cy"))
    room = matrix.add_channel("board", True, [ada, cy])
    matrix.post(room, ada, "pears shared")
    matrix.set_state(room, "history_visibility", history_visibility=visibility)
    matrix.post(room, ada, "pears before")
    connected.pull()
    matrix.leave(room, cy)
    matrix.invite(room, bo)
    matrix.post(room, ada, "pears invited")
    matrix.call(bo, "POST", "rooms", room, "join", json={})
    matrix.set_name(ada, "Ada Pomar")
    matrix.join(room, cy)
    matrix.post(room, ada, "pears after")
    matrix.set_state(room, "history_visibility", history_visibility="shared")
    connected.pull()
    for user in (ada, bo, cy):
        shown = matrix.call(user, "GET", "rooms", room, "messages", params={"dir": "b", "limit": 99})["chunk"]
        assert connected.read_by(user, "pears") == {e["content"]["body"] for e in shown if "body" in e["content"]}
    assert "pears before" not in connected.read_by(bo, "pears")
    for user in (ada, bo):
        assert connected.read_by(user, "pears", channel_id=room) == connected.read_by(user, "pears")
    matrix.leave(room, ada)
    connected.pull()
    assert connected.read_by(ada, "pears") == set()
    connected.run("connections", "--remove", connected.id)
    erase(connected.home.services, TEAM, channel_id=room)
    connected.connect().pull()
    assert files_holding(connected.home, "pears") == []


def test_an_open_room_with_hidden_history_is_read_from_when_the_account_joined(connected, matrix):
    ada, bo = matrix.add_user("Ada"), matrix.add_user("Bo")
    room = matrix.add_channel("lobby", False, [], with_account=False)
    matrix.set_state(room, "history_visibility", history_visibility="joined")
    matrix.join(room, ada)
    matrix.post(room, ada, "pears unseen")
    matrix.join(room, matrix.account)
    matrix.post(room, ada, "pears seen")
    matrix.set_name(ada, "Ada Pomar")
    matrix.join(room, bo)
    connected.pull()
    assert (connected.read_by(ada, "pears"), connected.read_by(bo, "pears")) == ({"pears seen"}, set())


def test_encrypted_invited_and_replacing_rooms_are_listed_and_never_joined(connected, matrix):
    secret, old = matrix.add_channel("secret", True, []), matrix.add_channel("old", False, [])
    matrix.set_state(secret, "encryption", algorithm="m.megolm.v1.aes-sha2")
    matrix.invite(invited := matrix.add_channel("invited", True, [], with_account=False), matrix.account)
    matrix.post(old, matrix.owner, "before the upgrade")
    new = matrix.call(matrix.owner, "POST", "rooms", old, "upgrade", json={"new_version": "11"})["replacement_room"]
    matrix.post(new, matrix.owner, "after the upgrade")
    connected.pull()
    reasons = {each["channel_id"]: each["reason"] for each in connected.view["unreadable"]}
    assert reasons.keys() == {secret, invited, new}
    assert ("encrypted" in reasons[secret], "invited" in reasons[invited], old in reasons[new]) == (True, True, True)
    assert set(matrix.call(matrix.account, "GET", "joined_rooms")["joined_rooms"]) == {secret, old}
    assert connected.texts() == {"before the upgrade"}
    matrix.call(matrix.account, "POST", "rooms", new, "join", json={})
    connected.pull()
    assert connected.texts() == {"before the upgrade", "after the upgrade"}


def test_odd_events_and_files_hurt_only_themselves(make_home, matrix):
    connected = Connected(make_home(max_file_bytes=100), matrix).connect()
    room, owner = matrix.add_channel("general", False, []), matrix.owner
    large = matrix.post(room, owner, "large", file=("large.txt", b"x" * 101))
    address = matrix.call(owner, "POST", "upload", api="media/v3", content=b"y" * 101)["content_uri"]
    files = {"understated": address, "elsewhere": f"{matrix.url}/elsewhere", "absent": "mxc://localhost/absent"}
    sent = [matrix.send(room, owner, {"msgtype": "m.file", "body": k, "url": v, "info": 7}) for k, v in files.items()]
    matrix.send(room, owner, {"msgtype": "m.text", "body": "odd", "m.relates_to": {"m.in_reply_to": [1]}, "url": {}})
    result = connected.pull()
    assert connected.texts() == {"large", "understated", "elsewhere", "absent", "odd"}
    assert {each["source_id"] for each in result["problems"]} == {f"{name}:file" for name in (large, *sent)}
    assert not [path for path in matrix.relay.requests if "elsewhere" in path]


def test_the_stream_brings_each_change_and_a_burst_that_it_cuts_short(connected, matrix, monkeypatch):
    monkeypatch.setattr(module, "_SYNC_EVENTS", 2)
    ada = matrix.add_user("Ada")
    room = matrix.add_channel("board", True, [ada])
    with connected.listening():
        until(lambda: connected.view["state"] == "live")
        said = matrix.post(room, ada, "pears one")
        connected.soon(lambda: connected.read_by(ada, "pears") == {"pears one"})
        edit = matrix.edit(room, said, "pears two")
        connected.soon(lambda: connected.texts() == {"pears two"})
        matrix.delete(room, edit)
        connected.soon(lambda: connected.texts() == {"pears one"})
        matrix.leave(room, ada)
        until(lambda: not connected.read_by(ada, "pears"))
        matrix.delete(room, said)
        connected.soon(lambda: not connected.texts())

        later = matrix.add_channel("later", False, [ada], with_account=False)
        matrix.post(later, ada, "earlier", file=("notes.txt", b"in a file"))
        matrix.join(later, matrix.account)
        connected.soon(lambda: connected.texts() == {"earlier", "in a file"})

        def burst(path):
            if "/sync" in path and "since=" in path:
                matrix.relay.before = lambda _: None
                for number in range(6):
                    matrix.post(later, ada, f"burst {number}")

        matrix.relay.before = burst
        matrix.post(later, ada, "starting")
        connected.soon(lambda: len(connected.texts()) == 9)
        matrix.leave(later, matrix.account)
        until(lambda: not connected.read_by(ada, "burst"))
