"""A message's text is what its reader saw, and what cannot be read is counted."""

import pytest

from rag_ingest_dagster.sources.exports.records import Message
from rag_ingest_dagster.sources.exports.slack import open_slack
from rag_ingest_dagster.sources.exports.telegram import open_telegram
from tests.importing.test_slack import markup, rich
from tests.support.exports import USERS, chat, posted, said, slack_files, write_folder


def read(opener, folder, files):
    with opener(write_folder(folder, files), 10**6, lambda *_: None) as export:
        return [each for each in export.entries() if isinstance(each, Message)]


def word(text, **style):
    return {"type": "text", "text": text, "style": style}


def piece(kind, text, **more):
    return {"type": kind, "text": text, **more}


def article(*blocks):
    return {"rich_message": {"blocks": list(blocks)}}


CELLS = [
    [piece("raw_text", "Bosc"), piece("raw_number", "1,418", value=1418)],
    [rich(word("Comice"))[0], {"type": "raw_number", "value": 0}],
]
MAIL = {"id": "FM", "mode": "email", "subject": "Order 7", "from": [{"original": "Depot <depot@example.org>"}]}
SLACK = [
    ({"text": "It costs ~300~ 450, not ~200~."}, "It costs 450, not."),
    ({"text": "~See <https://a.test/~x|this>~\n*Open* _~ask <@UBO>~_"}, "*Open*"),
    (
        {"text": "~300~450", "blocks": rich(word("300", strike=True), word("450"))},
        "450",
    ),
    (
        {
            "text": "~<@UBO>~ <!subteam^S1|@pickers> go",
            "blocks": rich(
                {"type": "user", "user_id": "UBO", "style": {"strike": True}},
                word(" "),
                {"type": "usergroup", "usergroup_id": "S1"},
                word(" go"),
            ),
        },
        "@pickers go",
    ),
    ({"text": "~5 to ~10 in ~/a:~/b, `~x~`, a~b~c"}, "~5 to ~10 in ~/a:~/b, `~x~`, a~b~c"),
    ({"text": "~kept~", "blocks": rich(word("~kept~"))}, "~kept~"),
    ({"blocks": [piece("markdown", "~~Monday~~ Friday"), piece("section", markup("~old~ new"))]}, "Friday\nnew"),
    ({"attachments": [{"text": "~down~ up"}]}, "up"),
    (
        {"text": "Counts", "attachments": [{"blocks": [{"type": "table", "rows": CELLS}]}]},
        "Counts\nBosc | 1,418\nComice | 0",
    ),
    ({"blocks": [{"type": "data_table", "caption": "Crates", "rows": CELLS[:1]}]}, "Crates\nBosc | 1,418"),
    (
        {
            "blocks": [
                {"type": "container", "child_blocks": [{"type": "card", "title": markup("A"), "body": markup("B")}]}
            ]
        },
        "A\nB",
    ),
    (
        {"files": [MAIL | {"plain_text": "Forty crates <today>", "attachments": [{"filename": "bill.pdf"}]}]},
        "Order 7\nFrom: Depot <depot@example.org>\nForty crates <today>\nbill.pdf",
    ),
    ({"files": [{"id": "FS", "mode": "snippet", "name": "a.sh", "preview": "ls -l"}]}, "a.sh\nls -l"),
    ({"attachments": [{"author_name": "Watch", "text": "Warm", "footer": "probe 7"}]}, "Watch\nWarm\nprobe 7"),
    ({"attachments": [{"fallback": "Warm", "footer": "probe 7"}]}, "Warm\nprobe 7"),
    ({"text": ":rocket::white_check_mark: :+1::skin-tone-4: :flag-ua: :large_green_circle:"}, "🚀✅ 👍🏽 🇺🇦 🟢"),
    ({"text": ":our-pear: at 10:100:5, fe80::a:1, `:x:`"}, ":our-pear: at 10:100:5, fe80::a:1, `:x:`"),
    ({"text": ":the_horns:", "blocks": rich({"type": "emoji", "name": "the_horns", "unicode": "1f918"})}, "🤘"),
    ({"blocks": rich({"type": "emoji", "name": "pear"})}, "🍐"),
]


@pytest.mark.parametrize(("message", "text"), SLACK)
def test_slack(tmp_path, message, text):
    [found] = read(open_slack, tmp_path, slack_files({"general": [said(1, "") | message]}))
    assert (found.text, found.absent_files) == (text, int("a.sh" in text))


TELEGRAM = [
    ({"text": ["On ", piece("strikethrough", "Tuesday"), " Friday"]}, "On Friday"),
    ({"text": ["It costs ", piece("strikethrough", "300"), "450"]}, "It costs 450"),
    (
        {"text": ["Pears", piece("strikethrough", " 3 "), "4\n", piece("strikethrough", "Plums"), "\n\nEnd"]},
        "Pears 4\n\nEnd",
    ),
    (
        article(piece("paragraph", [piece("text_link", piece("strikethrough", "old"), href="https://a.test"), "new"])),
        "new",
    ),
    (
        article(piece("paragraph", ["10", piece("superscript", "3"), " l of H", piece("subscript", "2"), "O"])),
        "10³ l of H₂O",
    ),
    (
        article(
            {
                "type": "list",
                "items": [
                    {"task_state": "checked", "text": "Buy fuel"},
                    {"task_state": "unchecked", "blocks": [piece("paragraph", "Test fans")]},
                    {"task_state": "unchecked", "text": piece("strikethrough", "Paint")},
                ],
            }
        ),
        "☑ Buy fuel\n☐ Test fans",
    ),
    (article({"type": "table", "rows": [{"cells": [{"text": "Bosc"}, {}, {"text": "418"}]}]}), "Bosc |  | 418"),
    (article({"type": "photo", "caption": {"text": "The loft", "credit": "Bo"}}), "The loft\nBo"),
    (
        {"invoice_information": '{"title": "Pears",\n "description": "Ten",\n"amount": 1250,\n "currency": "EUR"}'},
        "Pears\nTen\n12.50 EUR",
    ),
    ({"invoice_information": {"title": "Pears", "amount": 50, "currency": "XTR"}}, "Pears\n50 XTR"),
]


@pytest.mark.parametrize(("message", "text"), TELEGRAM)
def test_telegram(tmp_path, message, text):
    [found] = read(open_telegram, tmp_path, {"result.json": chat(7, "public_channel", posted(1, "") | message)})
    assert found.text == text


def test_a_guest_of_another_workspace_has_a_name_and_a_guests_reach(tmp_path):
    days = {
        "board": [said(1, "<@WFAR> brings the jack")],
        "general": [said(2, "Hello", "WFAR", user_team="TFAR", user_profile={"real_name": "Juniper"})],
    }
    files = slack_files(days, [each | {"team_id": "TOWN"} for each in USERS])
    with open_slack(write_folder(tmp_path, files), 10**6, lambda *_: None) as export:
        assert next(export.entries()).text == "@Juniper brings the jack"
        assert export.users[-1].facts == {"name": "Juniper", "full_name": "Juniper", "guest": True}


def test_recordings_are_attachments_of_their_message(tmp_path):
    kinds = {
        "voice_messages/audio_1.ogg": {"media_type": "voice_message", "mime_type": "audio/ogg"},
        "round_video_messages/file_2.mp4": {"media_type": "video_message"},
        "files/talk.mp3": {"media_type": "audio_file", "performer": "Bo", "title": "On pruning"},
        "video_files/meeting.mp4": {"media_type": "video_file", "file_name": "meeting.mp4"},
        "video_files/cat.mp4": {"media_type": "animation"},
    }
    messages = [posted(n, "", file=path, **more) for n, (path, more) in enumerate(kinds.items(), 1)]
    messages.append(posted(6, "") | article(*[{"type": "audio", "file": "files/talk.mp3"}] * 2))
    files = {"result.json": chat(7, "public_channel", *messages)} | dict.fromkeys(kinds, b"sound")
    assert [(m.text, [(f.id, f.name) for f in m.files]) for m in read(open_telegram, tmp_path / "t", files)] == [
        ("", [("7:1:file", "voice.ogg")]),
        ("", [("7:2:file", "video.mp4")]),
        ("Bo - On pruning", [("7:3:file", "talk.mp3")]),
        ("meeting.mp4", [("7:4:file", "meeting.mp4")]),
        ("", []),
        ("talk.mp3\ntalk.mp3", [("7:6:file", "talk.mp3"), ("7:6:file2", "talk.mp3")]),
    ]
    clip = {"subtype": "slack_audio", "name": "clip.m4a", "transcription": {"preview": {"content": "Pick today"}}}
    days = {"general": [said(n, "", files=[clip | {"id": f"F{n}"}]) for n in (1, 2)]}
    found = read(open_slack, tmp_path / "s", slack_files(days) | {"__uploads/F1/clip.m4a": b"sound"})
    assert [(m.text, [f.id for f in m.files]) for m in found] == [("", ["F1"]), ("clip.m4a\nPick today", [])]


def test_notices_rename_a_topic_and_tick_a_checklist(tmp_path):
    jobs = {"title": "Jobs", "answers": [{"text": "Prune", "id": 1}, {"text": "Spray", "id": 2}]}
    forum = chat(
        70,
        "private_supergroup",
        posted(2, "", action="topic_created", title="Pears"),
        posted(3, "", todo_list=jobs, reply_to_message_id=2),
        posted(4, "", action="topic_edit", new_title="Bosc pears"),
        posted(5, "", action="topic_edit", new_icon_emoji_id=5),
        posted(6, "", action="todo_completions", completed=[1, 2], incompleted=[]),
        posted(7, "", action="todo_completions", completed=[], incompleted=[2]),
        posted(8, "", action="topic_created", title="Plums"),
        posted(9, "Ripe", reply_to_message_id=8),
        posted(10, "", action="topic_edit", new_title="Damsons", reply_to_message_id=8),
        posted(11, "", action="topic_edit", new_title="Either"),
    )
    ticked, ripe = read(open_telegram, tmp_path, {"result.json": forum})
    assert (ticked.text, ticked.metadata, ripe.metadata) == (
        "Jobs\n☑ Prune\n☐ Spray",
        {"topic": "Bosc pears"},
        {"topic": "Damsons"},
    )
    # So that an older export cannot take the tick back.
    assert (ticked.edited_at - ticked.sent_at, ticked.shown_at) == (240_000_000, ticked.sent_at)


OLDER = [
    posted(1, "In no topic"),
    posted(2, "", action="topic_created", title="Pears"),
    posted(3, "When?", reply_to_message_id=2),
]
DATED = [
    posted(n, f"Said {n}", reply_to_message_id=answered) for n, answered in {10: 2, 11: 10, 12: 2, 13: 3, 14: 1}.items()
]


def test_a_dated_export_of_a_forum_joins_the_topics_that_the_team_has(commands, tmp_path):
    for name, messages in (("older", OLDER), ("dated", DATED)):
        export = write_folder(tmp_path / name, {"result.json": chat(70, "private_supergroup", *messages)})
        commands.json("import", "telegram", export)
    found, pears = commands.messages(), {"topic": "Pears"}
    assert [(c.thread_id, c.reply_to, c.metadata) for c in (found[f"70:{n}"] for n in range(10, 15))] == [
        ("70:2", None, pears),
        ("70:2", "70:10", pears),
        ("70:2", None, pears),
        ("70:2", "70:3", pears),
        (None, "70:1", {}),
    ]


def test_a_dated_export_alone_keeps_a_forums_threads_and_gives_a_group_none(tmp_path):
    forum = read(open_telegram, tmp_path / "f", {"result.json": chat(70, "private_supergroup", *DATED[:3])})
    assert [(each.thread_id, each.reply_to) for each in forum] == [("70:2", None), ("70:2", "70:10"), ("70:2", None)]
    talk = [*DATED[:3], *(posted(n, "More") for n in range(20, 25))]
    group = read(open_telegram, tmp_path / "g", {"result.json": chat(70, "private_supergroup", *talk)})
    assert ({each.thread_id for each in group}, group[0].reply_to) == ({None}, "70:2")


def test_what_cannot_be_read_is_counted_by_its_kind(commands, tmp_path):
    days = {
        "general": [
            *(said(n, "Join", blocks=[{"type": "call"}, {"type": "divider"}]) for n in (1, 2)),
            said(3, "", subtype="a_later_kind"),
            said(4, "Odd", blocks=[{"type": "these are somebody's words"}]),
        ]
    }
    export = write_folder(tmp_path / "s", slack_files(days, canvases=[{"id": "F1"}], lists=[]))
    [note] = commands.json("import", "slack", export)["notes"]
    assert note.endswith(": block call (2), record canvases.json (1), message a_later_kind (1), other (1).")
    messages = [
        {"id": 1, "type": "unsupported"},
        posted(2, "Win", giveaway_information={}),
        posted(3, "") | article({"type": "map"}, piece("paragraph", "Here")),
        posted(4, "", action="topic_edit", new_title="Unknown"),
    ]
    export = write_folder(tmp_path / "t", {"result.json": chat(7, "public_channel", *messages)})
    [note] = commands.json("import", "telegram", export)["notes"]
    kinds = "message unsupported (1), field giveaway_information (1), block map (1), notice topic_edit (1)"
    assert note.endswith(f": {kinds}.")
