"""What a Slack export does to what earlier ones brought."""

import os

import pytest

from rag_ingest_dagster.capture import absent
from rag_ingest_dagster.upkeep.erase import erase
from rag_ingest_dagster.upkeep.rebuild import restore_ledger
from tests.support.events import TEAM, channel, deleted, message
from tests.support.exports import START, said, slack_files, ts, write_folder, write_zip

PLAN = {"id": "FPLAN", "name": "plan.txt"}


@pytest.fixture
def bring(commands, tmp_path):
    """Imports an export with messages of those seconds in #general, and gives the result."""

    def run(*seconds, flags=(), files=None, **lists):
        messages = [said(each, f"Pear {each}") if isinstance(each, int) else each for each in seconds]
        export = write_zip(tmp_path / "x.zip", slack_files({"general": messages}, **lists) | (files or {}))
        return commands.json("import", "slack", export, *flags)

    return run


def standing(commands):
    return sorted(int(name[5:15]) - START for name in commands.messages() if name.startswith("CGEN:"))


def test_a_message_missing_between_others_goes_until_a_yet_later_export_has_it(commands, bring, monkeypatch):
    monkeypatch.setattr(absent, "_PAGE", 2)
    first, second, third = (1, 2, 3, 4, 5), (2, 4, 5), (2, 3, 4, 5, 6)
    bring(*first)
    assert (bring(*second)["deletions"], standing(commands)) == (1, [1, 2, 4, 5])
    bring(*first)
    assert standing(commands) == [1, 2, 4, 5]
    bring(*third)
    back = commands.messages()[f"CGEN:{ts(3)}"]
    assert (back.visibility, int(back.sent_at.timestamp())) == ("public", START + 3)
    for again in (second, first, third):
        result = bring(*again)
        assert (standing(commands), result["duplicates"]) == ([1, 2, 3, 4, 5, 6], result["events"])
    bring(2, 4, 5, 6)
    restore_ledger(commands.home.services, None, lambda *_: None)
    bring(*third)
    assert standing(commands) == [1, 2, 4, 5, 6]


def test_the_summary_says_that_messages_were_deleted(commands, bring, tmp_path):
    bring(1, 2, 3)
    later = write_zip(tmp_path / "later.zip", slack_files({"general": [said(each, "Pear") for each in (1, 3, 4)]}))
    assert "Deleted: 1 message," in commands.run("import", "slack", later).stdout
    assert "Deleted" not in commands.run("import", "slack", later).stdout


def test_a_message_that_a_later_export_lacks_does_not_come_with_an_older_one(commands, bring):
    bring(2, 4, 5)
    bring(1, 2, 3, 4)
    assert standing(commands) == [1, 2, 4, 5]
    bring(2, 3, 6, 4, 5)
    assert standing(commands) == [1, 2, 3, 4, 5, 6]
    bring(20, 40)
    assert ("--confirm-deletes" in bring(*range(20, 33))["notes"][0], len(standing(commands))) == (True, 20)


def test_an_older_export_deletes_nothing(commands, bring):
    bring(1, 2, 3, 4)
    bring(1, 3)
    assert standing(commands) == [1, 2, 3, 4]


def test_what_was_deleted_in_so_many_words_never_comes_back(commands, bring):
    bring(1, 2, 3, 4, 9)
    commands.home.ingest(deleted("message", f"CGEN:{ts(2)}", at=None))
    bring(1, 4, 9)
    bring(1, 2, 3, 4, said(5, "", subtype="message_deleted", deleted_ts=ts(3)), 9, 10)
    assert standing(commands) == [1, 4, 9, 10]


def test_an_export_of_one_thread_does_not_empty_its_channel(commands, bring):
    bring(*range(1, 13))
    [note] = bring(1, 12)["notes"]
    assert ("10 of the 12" in note, "--confirm-deletes" in note, len(standing(commands))) == (True, True, 12)
    bring(1, 12, flags=["--confirm-deletes"])
    assert standing(commands) == [1, 12]


def test_an_export_of_old_dates_still_removes_members_and_closes_channels(commands, bring):
    bring(1, 50, board=("UADA", "UBO"))
    closed = [{"id": "CGEN", "name": "general", "members": ["UADA"]}, {"id": "GBOARD", "members": ["UADA", "UCY"]}]
    [note] = bring(1, channels=[], groups=closed)["notes"]
    assert (commands.members("GBOARD"), commands.home.ledger.channels.one(TEAM, "CGEN").private) == ({"UADA"}, True)
    assert "--exported-at" in note
    bring(1, channels=[], groups=closed, flags=["--exported-at", "2026-01-02"])
    bring(1, 50, board=("UADA", "UBO"))
    assert (commands.members("GBOARD"), commands.members("CGEN")) == ({"UADA", "UCY"}, {"UADA"})


@pytest.mark.parametrize("sign", ["imported before", "its files' time"])
def test_an_export_that_is_known_to_be_older_removes_no_newer_member(commands, bring, tmp_path, sign):
    older = write_folder(tmp_path / "older", slack_files({"general": [said(1, "Pear 1")]}, board=["UADA", "UBO"]))
    if sign == "imported before":
        commands.json("import", "slack", older)
    else:
        for file in older.rglob("*.json"):
            os.utime(file, (START + 10, START + 10))
    bring(1, 500_000, board=("UADA", "UCY"))
    commands.json("import", "slack", older)
    assert commands.members("GBOARD") == {"UADA", "UCY"}


def test_an_import_describes_a_channel_that_was_private_only_for_want_of_that(commands, bring):
    commands.home.ingest(channel("created", "other"), message("m", "Early", channel_id="CGEN"))
    assert (bring(1)["notes"], {chunk.visibility for chunk in commands.messages().values()}) == ([], {"public"})


def test_an_import_never_opens_a_channel(commands, bring):
    bring(1, channels=[], groups=[{"id": "CGEN", "name": "general", "members": ["UBO"]}])
    [note] = bring(1, 2)["notes"]
    assert ({chunk.visibility for chunk in commands.messages().values()}, "CGEN" in note) == ({"channel-members"}, True)


@pytest.mark.parametrize("folder", ["__uploads/F1", "general/attachments", "board", "teams/attachments"])
def test_an_uploaded_file_is_never_one_of_the_exports_lists(commands, tmp_path, folder):
    files = {f"{folder}/{name}.json": {"no": "list"} for name in ("users", "org_users", "groups", "dms", "mpims")}
    files[f"{folder}/channels.json"] = [{"id": "GBOARD", "name": "board", "created": START + 999}]
    files |= slack_files({"board": [said(1, "Secret")]}, channels=[{"id": "CT", "name": "teams"}])
    commands.json("import", "slack", write_zip(tmp_path / "x.zip", files))
    assert [chunk.visibility for chunk in commands.messages().values()] == ["channel-members"]


@pytest.mark.parametrize("name", ["attachments", "__uploads", "teams"])
def test_a_channel_may_have_the_name_of_a_special_folder(commands, tmp_path, name):
    files = slack_files({name: [said(1, "Pears")]}, channels=[{"id": "CODD", "name": name}])
    commands.json("import", "slack", write_zip(tmp_path / "x.zip", {f"x/{path}": files[path] for path in files}))
    assert list(commands.messages()) == [f"CODD:{ts(1)}"]


def test_an_erased_file_stays_out_when_it_is_shared_again(commands, bring):
    uploads = {"__uploads/FPLAN/plan.txt": b"Sell it in May."}
    bring(said(1, "The plan", files=[PLAN]), files=uploads)
    erase(commands.home.services, TEAM, source_id="FPLAN")
    moment = commands.home.ledger.journal.last_receipt() // 10**6 + 60 - START
    bring(said(moment, "Again", files=[PLAN]), files=uploads)
    assert ("FPLAN" in commands.home.documents(), list(commands.home.bucket.rglob("*.txt"))) == (False, [])
