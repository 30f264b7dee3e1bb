"""What an export says of its users."""

import pytest

from rag_ingest_dagster.domain.clock import now, to_iso
from rag_ingest_dagster.upkeep.erase import erase
from tests.support.events import TEAM, user
from tests.support.exports import chat, posted, said, slack_files, write_folder


@pytest.fixture
def bring(commands, tmp_path):
    def run(second, *flags, **ada):
        profile = {"display_name": "kiwi", "real_name": "Rowan Ashdown", "email": "rowan@orchard.test"}
        users = [{"id": "UADA", "profile": profile, "deleted": False, "is_restricted": False} | ada, {"id": "UBO"}]
        days = {"general": [said(1, "pear"), said(second, "fig", "UBO")], "врожай-й": [said(2, "pear", "UBO")]}
        commands.json("import", "slack", write_folder(tmp_path / "x", slack_files(days, users)), *flags)
        return {name.partition(":")[0] for name in commands.home.search("pear", as_user="UADA", mode="keyword")}

    return run


def test_slack_gives_names_guests_and_deactivated_users_and_an_older_export_never_widens(commands, bring):
    assert bring(10) == {"CGEN", "CUK"}
    assert commands.home.ledger.users.with_email("rowan@orchard.test") == [(TEAM, "UADA")]
    assert len(commands.home.search('pear from:"Rowan Ashdown"', mode="keyword")) == 1
    assert [bring(20, is_restricted=True), bring(10), bring(15)] == [{"CGEN"}] * 3
    assert [bring(30, deleted=True), bring(25), bring(30)] == [set()] * 3
    assert bring(40) == {"CGEN", "CUK"}


def test_an_export_that_may_be_newer_than_its_dates_still_shuts_a_user_out(commands, bring):
    commands.home.capture(user("UADA", active=True))
    assert bring(10, deleted=True) == set()


def test_a_later_export_does_not_bring_back_an_erased_users_name(commands, bring):
    bring(10)
    erase(commands.home.services, TEAM, user_id="UADA")
    bring(20, "--exported-at", to_iso(now()))
    assert commands.home.ledger.users.called(TEAM, ["rowan"]) == []


def test_telegram_gives_full_names_and_its_owners_user_name(commands, tmp_path):
    group = chat(5, "public_channel", posted(1, "pear", (1, "Ada Pomar")), posted(2, "pear", (2, "Bo")))
    result = {"personal_information": {"user_id": 1, "username": "@kiwi"}, "chats": {"list": [group]}}
    commands.json("import", "telegram", write_folder(tmp_path / "x", {"result.json": result}))
    assert commands.home.ledger.users.called(TEAM, ["pomar"]) == [("user1", "kiwi", "Ada Pomar")]
    assert commands.home.search("pear from:@kiwi", mode="keyword") == ["5:1"]
