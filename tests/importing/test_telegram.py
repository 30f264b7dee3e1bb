from datetime import UTC, datetime

import pytest

from rag_ingest_dagster.sources.exports.telegram_text import words_of
from tests.support.exports import START, chat, posted, write_folder

MEMBERS = "channel-members"
BO, CY, DI = (2, "Богдан"), (3, "Cy"), (4, "Di")
NOT_INCLUDED = "(File not included. Change data exporting settings to download.)"


def test_a_forum_gives_its_authors_topics_replies_and_files(commands, tmp_path):
    forum = chat(
        70,
        "public_supergroup",
        posted(1, "In no topic"),
        posted(2, "", action="topic_created", title="Pears"),
        posted(3, "When do we pick?", reply_to_message_id=2),
        posted(4, "У вівторок", BO, reply_to_message_id=3, edited_unixtime=str(START + 900)),
        posted(5, "", BO, reply_to_message_id=4, media_type="sticker", file="stickers/1.webp"),
        posted(6, "Agreed", (5, None), reply_to_message_id=5),
        posted(7, "Frost tonight", forwarded_from="Weather", reply_to_message_id=3, reply_to_peer_id="channel9"),
        posted(8, "The plan", file="files/plan (1).txt", file_name="plan.txt", mime_type="text/plain"),
        posted(9, "", file=NOT_INCLUDED, file_name="prices.xlsx"),
        posted(10, "", photo=NOT_INCLUDED),
        {"id": 11, "type": "unsupported"},
    )
    folder = write_folder(tmp_path / "ChatExport", {"result.json": forum, "files/plan (1).txt": b"Prune in March."})
    result = commands.json("import", "telegram", folder / "result.json")
    assert [result[name] for name in ("messages", "files", "absent_files")] == [7, 1, 2]
    assert result["left_out"] == {"notices": 1, "empty": 3}
    found, pears = commands.messages(), {"topic": "Pears"}
    assert {
        name: (c.user_id, c.author_name, c.text, c.thread_id, c.reply_to, c.metadata) for name, c in found.items()
    } == {
        "70:1": ("user1", "Ada", "In no topic", None, None, {}),
        "70:3": ("user1", "Ada", "When do we pick?", "70:2", None, pears),
        "70:4": ("user2", "Богдан", "У вівторок", "70:2", "70:3", pears),
        "70:6": ("user5", None, "Agreed", "70:2", "70:5", pears),
        "70:7": ("user1", "Ada", "Frost tonight", None, "9:3", {"forwarded_from": "Weather"}),
        "70:8": ("user1", "Ada", "The plan", None, None, {}),
        "70:8:file": ("user1", "Ada", "Prune in March.", None, None, {}),
        "70:9": ("user1", "Ada", "prices.xlsx", None, None, {}),
    }
    assert {chunk.visibility for chunk in found.values()} == {"public"}
    assert found["70:4"].sent_at == datetime.fromtimestamp(START + 240, UTC)
    assert commands.json("import", "telegram", folder)["duplicates"] == result["events"]

    forum["messages"][0] = posted(1, "", photo=NOT_INCLUDED, edited_unixtime=str(START + 999))
    forum["messages"][7]["file"] = NOT_INCLUDED
    commands.json("import", "telegram", write_folder(tmp_path / "later", {"result.json": forum}))
    assert set(found) - set(commands.messages()) == {"70:1"}


def test_a_file_over_the_limit_is_not_copied(commands, tmp_path):
    commands.home = home = commands.home.reopened(max_file_bytes=5)
    files = {
        "result.json": chat(7, "public_channel", posted(1, "The plan", file="files/a.txt")),
        "files/a.txt": b"x" * 6,
    }
    [problem] = commands.json("import", "telegram", write_folder(tmp_path / "x", files))["problems"]
    assert (problem["source_id"], problem["reason"]) == ("7:1:file", "too-large")
    assert (list(home.documents()), list(home.bucket.rglob("*"))) == (["7:1"], [])
    home.close()


def account(owner, *chats, left=()):
    about = {"about": "Here is the data", "personal_information": {"user_id": owner}, "contacts": {"list": [{"id": 1}]}}
    return {"result.json": about | {"chats": {"about": "", "list": list(chats)}, "left_chats": {"list": list(left)}}}


def test_an_accounts_chats_are_private_to_those_who_are_in_them(commands, tmp_path):
    group = [posted(1, "One", BO), posted(2, "Two", CY), posted(3, "", DI, action="join_group_by_link")]
    chats = [
        chat(2, "personal_chat", posted(1, "To you alone")),
        chat(8, "bot_chat", posted(2, "Beep", (8, "Bot"))),
        chat(1, "saved_messages", posted(3, "Kept for myself", CY)),
        chat(777000, "personal_chat", posted(4, "Login code: 12345")),
        chat(61, "a_later_kind", posted(5, "Unknown")),
    ]
    left = [chat(62, "private_supergroup", posted(1, "Bye"), posted(2, "Still here", CY))]
    first = write_folder(tmp_path / "first", account(1, *chats, chat(60, "private_group", *group), left=left))
    assert commands.json("import", "telegram", first)["left_out"] == {"notices": 1, "login_codes": 1}
    found = commands.messages()
    assert {name: chunk.visibility for name, chunk in found.items()} == dict.fromkeys(
        ["2:1", "8:2", "1:3", "61:5", "60:1", "60:2", "62:1", "62:2"], MEMBERS
    )
    assert (found["8:2"].user_id, found["8:2"].agent_id) == (None, "user8")
    assert [sorted(commands.members(name)) for name in ("2", "1", "60", "62")] == [
        ["user1", "user2"],
        ["user1"],
        ["user1", "user2", "user3", "user4"],
        ["user3"],
    ]

    group[0] = posted(1, "One, edited", BO, edited_unixtime=str(START + 500))
    group += [posted(6, "", BO, action="remove_members", members=["Cy"])]
    group += [posted(7, "", DI, action="remove_members", members=["Di"])]
    later = write_folder(tmp_path / "later", {"result.json": chat(60, "private_group", *group)})
    for export in (later, first):
        commands.json("import", "telegram", export)
        assert (commands.members("60"), commands.messages()["60:1"].text) == ({"user1", "user2"}, "One, edited")

    others = write_folder(tmp_path / "others", account(3, chat(2, "personal_chat", posted(9, "Not for Ada", CY))))
    [problem] = commands.json("import", "telegram", others, exit_code=1)["problems"]
    assert ("another account" in problem["reason"], commands.members("2")) == (True, {"user1", "user2"})
    assert "2:9" not in commands.home.documents()


def test_an_older_export_has_only_local_times(commands, tmp_path):
    old = {"id": 1, "type": "message", "date": "2020-07-01T12:00:00", "edited": "1970-01-01T03:00:00", "text": "Hi"}
    folder = write_folder(tmp_path / "x", {"result.json": chat(5, "public_channel", old | {"from_id": 42})})
    assert "not known" in commands.json("import", "telegram", folder, "--timezone", "Kyiv", exit_code=2)["error"]
    result = commands.json("import", "telegram", folder, "--timezone", "Europe/Kyiv")
    [chunk] = commands.messages().values()
    assert (result["events"], result["notes"], chunk.user_id) == (2, [], "42")
    assert chunk.sent_at == datetime(2020, 7, 1, 9, tzinfo=UTC)
    assert "--timezone" in commands.json("import", "telegram", folder)["notes"][0]
    bot = write_folder(tmp_path / "bot", {"result.json": chat(7, "bot_chat", old | {"from_id": 7})})
    commands.json("import", "telegram", bot)
    assert (commands.messages()["7:1"].user_id, commands.messages()["7:1"].agent_id) == (None, "7")


@pytest.mark.parametrize(
    ("message", "text"),
    [
        (
            {"text": ["A ", {"type": "bold", "text": "pear"}, " for ", {"type": "mention", "text": "@bo"}]},
            "A pear for @bo",
        ),
        (
            {"text": [{"type": "text_link", "text": "prices", "href": "https://example.org"}]},
            "prices (https://example.org)",
        ),
        *(
            (
                {"text": [{"type": "text_link", "text": unseen, "href": "https://a.test/1"}, "Frost"]},
                "https://a.test/1\nFrost",
            )
            for unseen in ("", "\u200b\u200b", " \u2060")
        ),
        ({"text": "", "poll": {"question": "When?", "answers": [{"text": "Monday", "voters": 3}]}}, "When?\n- Monday"),
        ({"todo_list": {"title": "Jobs", "answers": [{"text": ["Prune"]}]}}, "Jobs\n- Prune"),
        ({"invoice_information": '{"title": "Pears", "description": "A crate"}'}, "Pears\nA crate"),
        ({"place_name": "Market", "address": "1 High St", "text": ""}, "Market\n1 High St"),
        ({"contact_information": {"first_name": "Bo", "last_name": "", "phone_number": "+1"}}, "Bo +1"),
        ({"rich_message": {"blocks": [{"items": [{"text": {"type": "bold", "text": {"text": "Deep"}}}]}]}}, "Deep"),
        ({"text": [None, True, {"text": {}}], "poll": "wrong"}, ""),
    ],
)
def test_each_kind_of_message_has_its_words(message, text):
    assert words_of(message) == text
