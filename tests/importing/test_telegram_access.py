"""Telegram calls much `public_supergroup` that is not."""

from datetime import UTC, datetime

import pytest

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.upkeep.erase import erase
from tests.importing.test_telegram import BO, CY, MEMBERS, account
from tests.support.events import TEAM, channel, message
from tests.support.exports import START, chat, posted, write_folder

OPENING = posted(2, "", action="topic_created", title="Pears")
IN_TOPIC = posted(3, "When do we pick?", reply_to_message_id=2)


@pytest.fixture
def bring(commands, tmp_path):
    def run(export, *flags, files=None, exit_code=0):
        folder = write_folder(tmp_path / "x", {"result.json": export} | (files or {}))
        return commands.json("import", "telegram", folder, *flags, exit_code=exit_code)

    return run


def labels(commands):
    return {name: chunk.visibility for name, chunk in commands.messages().items()}


@pytest.mark.parametrize("flags", [[], ["--public"]])
@pytest.mark.parametrize("topic", [[OPENING, IN_TOPIC], [IN_TOPIC], [posted(3, "In General")]])
def test_a_topics_export_neither_opens_nor_renames_its_forum(commands, bring, topic, flags):
    bring(chat(70, "private_supergroup", posted(1, "Secret")))
    bring(chat(70, "public_supergroup", *topic, name="Pears"), *flags)
    assert labels(commands) == {"70:1": MEMBERS, "70:3": MEMBERS}
    assert commands.home.ledger.channels.one(TEAM, "70").name == "Orchard"


def test_a_topics_export_is_private_and_keeps_its_files(commands, bring):
    path = "chats/chat_70/topic_2/files/plan.txt"
    files = {path: b"Prune in March.", path.replace("plan.txt", "result.json"): b"someone's attachment"}
    bring(chat(70, "public_supergroup", OPENING, IN_TOPIC | {"file": path}, name="Pears"), files=files)
    assert labels(commands) == {"70:3": MEMBERS, "70:3:file": MEMBERS}
    assert (commands.home.ledger.channels.one(TEAM, "70").name, commands.members("70")) == (None, {"user1"})


def test_what_may_be_a_channels_direct_messages_is_private_even_among_its_writers(commands, bring):
    export = chat(80, "public_supergroup", posted(1, "My address", BO), posted(2, "My debt", CY))
    [note] = bring(export)["notes"]
    assert (set(labels(commands).values()), commands.members("80"), "--public" in note) == ({MEMBERS}, set(), True)
    for flags in (["--public"], []):
        assert (bring(export, *flags)["notes"], set(labels(commands).values())) == ([], {"public"})


def test_the_history_of_the_private_group_that_a_supergroup_grew_from_stays_private(commands, bring):
    earlier = posted(1, "Between us", BO) | {"id": -999_999_999}
    bring(chat(90, "public_supergroup", earlier, posted(2, "Welcome, all", CY)), "--public")
    assert labels(commands) == {"90:-999999999": MEMBERS, "90:2": "public"}
    assert commands.members(commands.messages()["90:-999999999"].channel_id) == {"user2"}


def test_an_account_that_holds_only_its_owners_messages_gets_a_note(bring):
    own = chat(60, "private_group", posted(1, "Mine"), posted(2, "", BO, action="join_group_by_link"))
    [note] = bring(account(1, own, chat(2, "personal_chat", posted(3, "Hi", BO)))["result.json"])["notes"]
    assert "Only my messages" in note
    own["messages"].append(posted(4, "Theirs", BO))
    assert bring(account(1, own)["result.json"])["notes"] == []


def test_a_reaction_is_no_edit_and_yet_hides_none(commands, bring):
    def reacted(text, second):
        more = {"edited_unixtime": str(START + second), "reactions": [{"emoji": "🍐"}], "file": "files/a.txt"}
        return chat(7, "public_channel", posted(1, text, **more))

    for export in (reacted("Corrected", 9000), reacted("First", 900)):
        bring(export, files={"files/a.txt": b"Prune in March."})
    found, sent = commands.messages(), datetime.fromtimestamp(START + 60, UTC)
    assert [(chunk.created_at, chunk.sent_at) for chunk in found.values()] == [(sent, sent)] * 2
    assert found["7:1"].text == "Corrected"


@pytest.mark.parametrize("number", [1, 5])
def test_a_direct_chat_that_does_not_show_its_owner_is_not_joined_to_anothers(commands, bring, number):
    mine = posted(1, "For Ada alone", BO)
    bring(chat(2, "personal_chat", mine))
    theirs = posted(9, "Hello", CY) | {"id": number}
    [problem] = bring(chat(2, "personal_chat", theirs), exit_code=1)["problems"]
    assert ("another account" in problem["reason"], commands.members("2")) == (True, {"user2"})
    bring(chat(2, "personal_chat", mine, posted(2, "Thanks")))
    assert (commands.members("2"), sorted(commands.messages())) == ({"user1", "user2"}, ["2:1", "2:2"])


@pytest.mark.parametrize("given", ["user7", "7"])
def test_erasing_a_user_takes_every_spelling_of_their_id(commands, bring, given):
    spellings = ["user7", 7, 7 + 2**32, "user8"]
    export = chat(6, "private_group", *(posted(n, "Pears") | {"from_id": each} for n, each in enumerate(spellings)))
    bring(export)
    assert erase(commands.home.services, TEAM, user_id=given) == 3
    bring(export)
    assert (list(commands.messages()), commands.members("6")) == (["6:3"], {"user8"})


def test_outside_telegram_7_and_user7_are_two_people(home):
    home.ingest(message("a", "Pears", user_id="7"), message("b", "Plums", user_id="user7"))
    assert (erase(home.services, TEAM, user_id="user7"), list(home.texts())) == (1, ["a"])


def test_erasing_a_stranger_is_an_error_that_helps_to_find_the_id(home):
    joined = channel("member.added", "c", user_id="reader") | {"actor": {"id": "porter"}}
    home.ingest(message("a", "Pears", user_id="U1", author_name="Богдан Сад", channel_id="c"), joined)
    for stranger in ("богдан", "@Богдан Сад", "u1", "богдан"):
        with pytest.raises(SetupError, match=r"U1 \(Богдан Сад\)"):
            erase(home.services, TEAM, user_id=stranger)
    counts = [erase(home.services, TEAM, user_id="U1", channel_id=place) for place in ("c", "c", None, None)]
    assert counts == [1, 0, 0, 0]
    assert [erase(home.services, TEAM, user_id=each) for each in ("porter", "reader") * 2] == [0] * 4
