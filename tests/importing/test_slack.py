import json
from datetime import UTC, datetime

import pytest

from rag_ingest_dagster.capture import importing
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.sources.exports.slack_text import SlackText
from rag_ingest_dagster.upkeep.erase import erase
from rag_ingest_dagster.upkeep.rebuild import restore_ledger
from rag_ingest_dagster.upkeep.retention import apply_rules, set_rule
from tests.support.events import TEAM
from tests.support.exports import START, USERS, said, slack_files, ts, write_folder, write_zip
from tests.upkeep.test_erase import MARKER, files_holding

MEMBERS = "channel-members"
PLAN = {"id": "FPLAN", "name": "plan.txt", "title": "The plan", "mimetype": "text/plain"}


def general(second):
    return f"CGEN:{ts(second)}"


def test_an_export_gives_its_authors_threads_channels_and_files(commands, tmp_path):
    days = {
        "general": [
            said(0, "<@UADA> has joined the channel", subtype="channel_join"),
            said(1, "When do we pick, <@UBO>?", thread_ts=ts(1), reply_count=2, reactions=[{"name": "pear"}]),
            said(2, "On Tuesday", "UBO", thread_ts=ts(1), edited={"user": "UBO", "ts": f"{START + 50}.000000"}),
            said(3, "Bring crates", "UCY", thread_ts=ts(1), subtype="thread_broadcast", root=said(1, "When")),
            {"subtype": "bot_message", "bot_id": "B1", "username": "Scales", "text": "812 kg", "ts": ts(4)},
            said(5, "Frost tonight", "UBOT", bot_id="B2"),
            said(6, "Posted through an app", bot_id="B3"),
            said(7, "From next door", "WGUEST", user_profile={"display_name": "", "real_name": "Neighbour"}),
            said(8, "", files=[{"id": "FGONE", "name": "prices.xlsx"}, {"id": "FOLD", "mode": "hidden_by_limit"}]),
            said(9, ""),
        ],
        "врожай-й": [said(10, "Груші достигли")],
        "board": [said(11, "We sell the north field", files=[PLAN])],
        "DAB": [said(12, "Between us")],
        "mpdm-ada--bo--cy-1": [said(13, "Among three")],
    }
    export = write_zip(tmp_path / "x.zip", slack_files(days) | {"__uploads/FPLAN/plan.txt": b"Sell it in May."})
    result = commands.json("import", "slack", export)
    counts = ["messages", "channels", "private_channels", "files", "absent_files", "ignored", "duplicates"]
    assert ([result[name] for name in counts], result["left_out"]) == (
        [12, 5, 3, 1, 2, 2, 0],
        {"notices": 1, "empty": 1},
    )
    found = commands.messages()
    assert {name: (c.user_id, c.agent_id, c.author_name, c.text, c.visibility) for name, c in found.items()} == {
        general(1): ("UADA", None, "Ada", "When do we pick, @Богдан Сад?", "public"),
        general(2): ("UBO", None, "Богдан Сад", "On Tuesday", "public"),
        general(3): ("UCY", None, "cy", "Bring crates", "public"),
        general(4): (None, "B1", "Scales", "812 kg", "public"),
        general(5): (None, "UBOT", "Weather", "Frost tonight", "public"),
        general(6): ("UADA", None, "Ada", "Posted through an app", "public"),
        general(7): ("WGUEST", None, "Neighbour", "From next door", "public"),
        general(8): ("UADA", None, "Ada", "prices.xlsx", "public"),
        f"CUK:{ts(10)}": ("UADA", None, "Ada", "Груші достигли", "public"),
        f"GBOARD:{ts(11)}": ("UADA", None, "Ada", "We sell the north field", MEMBERS),
        "FPLAN": ("UADA", None, "Ada", "Sell it in May.", MEMBERS),
        f"DAB:{ts(12)}": ("UADA", None, "Ada", "Between us", MEMBERS),
        f"GTRIO:{ts(13)}": ("UADA", None, "Ada", "Among three", MEMBERS),
    }
    threads = [(found[general(second)].thread_id, found[general(second)].reply_to) for second in (1, 2, 3, 4)]
    assert threads == [(general(1), None), (general(1), general(1)), (general(1), general(1)), (None, None)]
    assert found[general(2)].sent_at.replace(microsecond=0) == datetime.fromtimestamp(START + 2, UTC)
    assert [commands.members(name) for name in ("GBOARD", "DAB")] == [{"UADA", "UBO"}, {"UADA", "UCY"}]

    home = commands.home
    home.embedder.embedded.clear()
    again = json.loads(commands.run("--json", "import", "slack", export).stdout)
    assert (again["duplicates"], home.embedder.embedded, home.scan().counts["objects"]) == (result["events"], [], 0)
    restore_ledger(home.services, None, lambda *_: None)
    home.settle()
    assert commands.messages() == found
    printed = commands.run("import", "slack", export).stdout
    assert "Read 12 messages of 5 channels (3 private), with 1 file." in printed


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (0, 1, 0)])
def test_overlapping_exports_give_the_later_ones_state_in_any_order(commands, tmp_path, order):
    earlier = [
        said(1, "Pick on Monday"),
        said(2, "Wrong channel", edited={"ts": ts(30)}),
        said(3, "Teh ladder"),
        said(4, "Oops"),
        said(5, "Lost", "UBO"),
        said(6, "Stays"),
    ]
    later = [
        said(1, "Pick on Tuesday", edited={"ts": f"{START + 1}.000000"}),
        said(2, "This message was deleted.", "USLACKBOT", subtype="tombstone", thread_ts=ts(2)),
        said(40, "The ladder", subtype="message_changed", original_ts=ts(3), previous={"text": "Teh ladder"}),
        said(41, "", subtype="message_deleted", original=said(4, "Oops")),
        {"subtype": "message_changed", "ts": ts(42), "message": said(5, "Found", "UBO")},
        said(6, "Stays", reactions=[{"name": "pear"}]),
    ]
    renamed = [{"id": "CGEN", "name": "everyone"}]
    exports = [
        slack_files({"general": earlier}),
        slack_files({"everyone": later}, board=("UADA", "UCY"), channels=renamed),
    ]
    for step, which in enumerate(order):
        commands.json("import", "slack", write_folder(tmp_path / str(step), exports[which]))
    assert {name: (chunk.text, chunk.user_id) for name, chunk in commands.messages().items()} == {
        general(1): ("Pick on Tuesday", "UADA"),
        general(3): ("The ladder", "UADA"),
        general(5): ("Found", "UBO"),
        general(6): ("Stays", "UADA"),
    }
    assert (commands.members("GBOARD"), commands.home.ledger.channels.one(TEAM, "CGEN").name) == (
        {"UADA", "UCY"},
        "everyone",
    )


def test_new_names_members_and_privacy_hold_even_with_no_new_message(commands, tmp_path):
    days = {"general": [said(1, "Ask <@UADA>", files=[PLAN])]}
    first = slack_files(days) | {"general/attachments/FPLAN-plan.txt": b"Prune in March."}
    commands.json("import", "slack", write_folder(tmp_path / "first", first))
    users = [{"id": "UADA", "profile": {"display_name": "Adela"}}, *USERS[1:]]
    groups = [{"id": "CGEN", "name": "general", "members": ["UBO"]}, {"id": "GBOARD", "name": "b", "members": ["UCY"]}]
    commands.json(
        "import", "slack", write_folder(tmp_path / "second", slack_files(days, users, channels=[], groups=groups))
    )
    found = commands.messages()
    assert (found[general(1)].author_name, found[general(1)].text) == ("Adela", "Ask @Adela")
    assert {name: chunk.visibility for name, chunk in found.items()} == {general(1): MEMBERS, "FPLAN": MEMBERS}
    assert commands.members("GBOARD") == {"UCY"}

    days = {"general": [said(1, "Ask", files=[{"id": "FPLAN", "mode": "tombstone"}])]}
    commands.json("import", "slack", write_folder(tmp_path / "third", slack_files(days, channels=[], groups=groups)))
    assert list(commands.messages()) == [general(1)]


def test_what_was_erased_or_has_expired_does_not_come_back(commands, tmp_path):
    home, recent = commands.home, int(datetime.now(UTC).timestamp()) - START - 3600
    days = {
        "general": [said(recent, MARKER, "UBO", files=[PLAN]), said(recent + 1, "Kept")],
        "board": [said(1, f"{MARKER} of old", files=[PLAN | {"id": "FOLD"}])],
    }
    uploads = {"__uploads/FPLAN/plan.txt": MARKER.encode(), "__uploads/FOLD/plan.txt": MARKER.encode() * 2}
    commands.json("import", "slack", write_zip(tmp_path / "first.zip", slack_files(days) | uploads))
    assert len(commands.messages()) == 5
    erase(home.services, TEAM, user_id="UBO")
    set_rule(home.ledger, home.services.lake, TEAM, None, 1)
    apply_rules(home.services)
    renamed = [{"id": user["id"], "name": "another"} for user in USERS]
    for name, users in (("same.zip", USERS), ("renamed.zip", renamed)):
        assert (
            commands.json("import", "slack", write_zip(tmp_path / name, slack_files(days, users) | uploads))["erased"]
            == 2
        )
        assert list(commands.messages()) == [general(recent + 1)]
    assert (commands.members("GBOARD"), list(home.bucket.rglob("*.txt"))) == ({"UADA"}, [])
    assert not files_holding(home, MARKER)


def test_every_wave_is_private_from_the_start_and_an_outage_loses_nothing(commands, tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "WAVE", 2)
    home, written = commands.home, []
    export = write_folder(tmp_path / "x", slack_files({"board": [said(n, f"Secret {n}") for n in range(6)]}))
    embed = home.embedder.embed_documents

    def fail_in_the_second_wave(texts):
        written.append([chunk.visibility for chunk in home.chunks()])
        if len(written) > 1:
            raise TransientError("the embedder is away")
        return embed(texts)

    with monkeypatch.context() as patched:
        patched.setattr(home.embedder, "embed_documents", fail_in_the_second_wave)
        result = commands.json("import", "slack", export, exit_code=1)
    assert (written[:2], result["messages"], "away" in result["error"]) == ([[], [MEMBERS] * 2], 6, True)
    assert commands.json("import", "slack", export)["duplicates"] == result["events"]
    assert [chunk.visibility for chunk in home.chunks()] == [MEMBERS] * 6


def test_no_message_is_taken_whose_readers_are_not_known(commands, tmp_path):
    days = {
        "general": [said(1, "Fine"), {"text": "No time"}, said(10**9, "From the future")],
        "unlisted": [said(2, "Secret")],
    }
    result = commands.json("import", "slack", write_folder(tmp_path / "x", slack_files(days)), exit_code=1)
    assert [(each["source_id"], each["status"]) for each in result["problems"]] == [
        (None, "Dead letter"),
        ("general/2026-01-01.json, message 2", "Failed"),
        ("unlisted", "Failed"),
    ]
    assert commands.home.ledger.channels.one(TEAM, "GBOARD").private
    refused = slack_files({"long": [said(3, "Secret")]}, groups=[{"id": "G" * 600, "name": "long"}])
    error = commands.json("import", "slack", write_folder(tmp_path / "y", refused), exit_code=1)["error"]
    assert ("no message is taken" in error, list(commands.home.documents())) == (True, [general(1)])


def rich(*parts):
    return [{"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": list(parts)}]}]


def markup(text):
    return {"type": "mrkdwn", "text": text}


@pytest.mark.parametrize(
    ("message", "text"),
    [
        ({"text": "a &lt;b&gt; &amp;amp; &copy;"}, "a <b> &amp; &copy;"),
        ({"text": "<@U1> <@U1|old> <@U2|bo> <@U3> &lt;@U1&gt;"}, "@Ada @Ada @bo @U3 <@U1>"),
        ({"text": "<#C1> <#C1|old> <#C2|other> <#G1|>"}, "#general #general #other #G1"),
        ({"text": "<!here> <!channel|@channel> <!subteam^S1|@pickers>"}, "@here @channel @pickers"),
        ({"text": "<!date^1392734382^{date}|18 February>"}, "18 February"),
        (
            {"text": "<https://example.org/?a=1&amp;b=2|pears &amp; plums>"},
            "pears & plums (https://example.org/?a=1&b=2)",
        ),
        (
            {"text": "<http://example.org|example.org> <mailto:a@example.org|a@example.org>"},
            "http://example.org a@example.org",
        ),
        ({"text": "Once", "blocks": rich({"type": "text", "text": "Once"})}, "Once"),
        ({"blocks": rich({"type": "user", "user_id": "U1"}, {"type": "text", "text": " &lt;"})}, "@Ada &lt;"),
        (
            {"text": "Alert", "blocks": [{"type": "section", "text": markup("Frost"), "fields": [markup("<@U1>")]}]},
            "Alert\nFrost\n@Ada",
        ),
        (
            {"attachments": [{"fallback": "x", "title": "Build", "fields": [{"title": "State", "value": "green"}]}]},
            "Build\nState: green",
        ),
        ({"attachments": [{"fallback": "Only this"}]}, "Only this"),
        (
            {"text": "<https://example.org>", "attachments": [{"from_url": "https://example.org", "text": "x"}]},
            "https://example.org",
        ),
        (
            {"text": "See", "attachments": [{"is_share": True, "from_url": "https://x.example", "text": "secret"}]},
            "See\nhttps://x.example",
        ),
        ({"text": [], "blocks": "wrong", "attachments": [1, {"fields": {}}]}, ""),
    ],
)
def test_markup_becomes_readable_text(message, text):
    assert SlackText({"U1": "Ada"}, {"C1": "general"}).of_message(message) == text
