"""A lost file of the lake is seen, and no rebuild or older ledger makes anything more visible."""

import random
import re
import shutil
import threading
from contextlib import nullcontext

import pytest
from typer.testing import CliRunner

from rag_ingest_dagster.cli import maintaining
from rag_ingest_dagster.cli.app import app
from rag_ingest_dagster.domain.errors import IngestError, SetupError
from rag_ingest_dagster.health.health import health
from rag_ingest_dagster.stores import catalogue
from rag_ingest_dagster.stores.folder import FolderObjects
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.erase import erase
from rag_ingest_dagster.upkeep.housekeeping import keep_house
from rag_ingest_dagster.upkeep.lake_check import check_lake
from rag_ingest_dagster.upkeep.proof import prove
from rag_ingest_dagster.upkeep.rebuild import restore_ledger
from tests.support.events import TEAM, channel, deleted, doc, message
from tests.support.losses import copy_of_ledger, cut, lake_file, segment_of, with_ledger_from

either_way = pytest.mark.parametrize("with_ledger", [True, False], ids=["with the ledger", "lake alone"])


def rebuilt(home, progress=lambda *_: None, **how):
    restore_ledger(home.services, None, progress, **how)
    home.settle()


def answers(home, team=TEAM):
    return set(home.search("pears", team))


def finding(home):
    return health(home.services, only=["lake_is_whole"])[0]


def test_the_catalogue_lists_what_was_recorded_across_pages_and_folds(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "_HEAD_CHANGES", 3)
    lake, chance, expected = Lake(FolderObjects(tmp_path)), random.Random(1), {}
    lake.install()
    for number in range(80):
        path, entry = f"segments/{chance.randrange(30)}", chance.choice([None, str(number), str(number)])
        lake.catalogue.record({path: entry})
        expected = {name: each for name, each in (expected | {path: entry}).items() if each}
        if number % 25 == 10:
            lake.catalogue.fold()
        assert lake.catalogue.files() == expected
    *_, page, _ = lake.paths("catalogue")
    (tmp_path / page).unlink()
    with pytest.raises(SetupError, match=page):
        lake.catalogue.files()


@either_way
@pytest.mark.parametrize("harm", [lambda file: file.unlink(), cut], ids=["missing", "cut"])
def test_a_rebuild_refuses_a_lake_without_its_newest_segment(home, with_ledger, harm):
    home.ingest(doc("kept", "pears"), doc("gone", "pears"))
    path = segment_of(home, deleted("doc", "gone", at=1))
    harm(lake_file(home, path))
    home = home if with_ledger else with_ledger_from(home)
    with pytest.raises(SetupError, match=re.escape(path)):
        rebuilt(home)
    if with_ledger:
        assert answers(home.reopened()) == {"kept"}


@pytest.mark.parametrize("folder", ["erasures", "tokens", "access", "catalogue"])
def test_so_it_does_without_another_file_that_decides_access(home, folder):
    home.ingest(doc("kept", "pears"), doc("erased", "pears"))
    erase(home.services, TEAM, source_id="erased")
    home.ledger.tokens.issue(TEAM)
    path = max(home.services.lake.paths(folder))
    lake_file(home, path).unlink()
    home = with_ledger_from(home)
    with pytest.raises(SetupError, match=re.escape(f"{path} is missing")):
        rebuilt(home)
    rebuilt(home, accept_loss=True)
    assert check_lake(home.ledger, home.services.lake) == {}
    assert answers(home) == ({"kept"} if folder in ("tokens", "access") else set())


@either_way
def test_going_on_closes_what_may_have_been_deleted_until_the_segment_is_back(home, with_ledger):
    home.ingest(doc("kept", "pears"), doc("gone", "pears"), doc("theirs", "pears", team="rival"))
    file = lake_file(home, segment_of(home, deleted("doc", "gone", at=1)))
    whole = file.read_bytes()
    cut(file)
    home = home if with_ledger else with_ledger_from(home)
    rebuilt(home, accept_loss=True)
    open_ones = ({"kept"}, {"theirs"}) if with_ledger else (set(), set())
    assert (answers(home), answers(home, "rival")) == open_ones
    assert (finding(home).state, file.exists()) == ("warning", False)
    home.ingest(doc("new", "pears"))
    home = with_ledger_from(home)
    rebuilt(home)
    assert answers(home) == {"new", *open_ones[0]}
    file.write_bytes(whole)
    rebuilt(home)
    assert (answers(home), answers(home, "rival"), finding(home).state) == ({"kept", "new"}, {"theirs"}, "ok")


@either_way
def test_going_on_closes_a_channel_that_may_have_been_made_private(home, with_ledger):
    members = [channel("member.added", "c", user_id=name) for name in ("stays", "leaves")]
    home.ingest(channel("created", "c"), *members, message("old", "pears", channel_id="c"))
    narrowing = channel("updated", "c", private=True, at=1), channel("member.removed", "c", user_id="leaves", at=1)
    lake_file(home, segment_of(home, *narrowing)).unlink()
    home = home if with_ledger else with_ledger_from(home)
    rebuilt(home, accept_loss=True)
    home.ingest(message("new", "pears", channel_id="c", at=2))
    assert (answers(home), home.ledger.channels.members_of(TEAM, ["c"])) == (set(), {"c": {}})
    home.ingest(*narrowing)
    rebuilt(home, reopen=True)
    assert (answers(home), set(home.ledger.channels.members_of(TEAM, ["c"])["c"])) == (set(), {"stays"})
    assert set(home.search("pears", visibilities=("channel-members",))) == {"old", "new"}


def test_the_audit_and_the_standing_proof_see_a_cut_segment(home):
    file = lake_file(home, path := segment_of(home, doc("d", "pears")))
    whole = file.read_bytes()
    cut(file)
    prove(home.services)
    assert (finding(home).state, path in finding(home).summary) == ("failed", True)
    assert [
        (each.store, each.detail)
        for each in audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).findings
    ] == [("lake", f"{path} is damaged")]
    file.write_bytes(whole)
    prove(home.services)
    assert finding(home).state == "ok"


def test_the_commands_offer_no_repair_of_the_lake_and_say_that_documents_are_closed(home, monkeypatch):
    for name in ("opened", "with_index"):
        monkeypatch.setattr(maintaining, name, lambda **_: nullcontext(home.services))
    monkeypatch.setattr("rag_ingest_dagster.capture.streams.publish_outcomes", lambda *_: None)
    cut(lake_file(home, segment_of(home, doc("d", "pears"))))
    audited, closed, reopened = (
        CliRunner().invoke(app, command, catch_exceptions=False).output
        for command in ("audit", "rebuild --accept-loss", "rebuild --reopen")
    )
    assert ("--repair" in audited, "No repair mends the lake" in audited) == (False, True)
    assert ("documents are closed" in closed, "documents are closed" in reopened) == (True, False)


def test_a_rebuild_that_fails_at_its_last_step_changes_nothing(home, monkeypatch):
    home.ingest(doc("d", "pears"))
    before, replace = home.documents(), Ledger.replace_with

    def interrupted(ledger, *arguments):
        with ledger.write():
            replace(ledger, *arguments)
            raise KeyboardInterrupt

    monkeypatch.setattr(Ledger, "replace_with", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rebuilt(home)
    home = home.reopened()
    assert (home.documents(), answers(home), home.pending) == (before, {"d"}, 0)
    assert not any((home.settings.home / "scratch").iterdir())


def test_capture_search_and_erasure_go_on_during_a_rebuild(home):
    home.ingest(*(doc(name, "pears") for name in ("kept", "deleted", "erased")))
    seen, eraser = [], threading.Thread(target=erase, args=(home.services, TEAM), kwargs={"source_id": "erased"})

    def meanwhile(*_):
        if not seen:
            home.capture(deleted("doc", "deleted", at=1), doc("new", "pears"))
            seen.append(answers(home))
            eraser.start()
            while not home.ledger.erasures.any():
                assert eraser.is_alive()

    restore_ledger(home.services, None, meanwhile)
    eraser.join()
    home.settle()
    assert (seen, answers(home)) == ([{"kept", "erased"}], {"kept", "new"})
    assert "erased" not in home.documents()


def test_an_older_ledger_revives_neither_a_token_nor_deleted_text(home, tmp_path):
    home.ingest(doc("kept", "pears"), doc("gone", "pears"))
    token, secret = home.ledger.tokens.issue(TEAM)
    older = copy_of_ledger(home, tmp_path)
    home.ledger.tokens.revoke(token.id)
    later = home.ledger.tokens.issue(TEAM)[1]
    log = home.ledger.access_log.newest(9)
    home = with_ledger_from(home, older).reopened(rebuilding=False)
    assert (home.ledger.tokens.find(secret), bool(home.ledger.tokens.find(later))) == (None, True)
    assert home.ledger.access_log.newest(9) == log
    home.capture(deleted("doc", "gone", at=1))
    home = with_ledger_from(home, older)
    with pytest.raises(IngestError, match="older than the lake"):
        answers(home.reopened(rebuilding=False))
    rebuilt(home)
    assert (answers(home), home.ledger.tokens.find(secret)) == ({"kept"}, None)


def test_a_writer_that_dies_before_it_lists_its_segment_is_no_loss(home, monkeypatch):
    home.ingest(doc("first", "pears"))
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(home.services.lake.catalogue, "record", lambda *_: 1 / 0)
        home.capture(doc("second", "pears"))
    home = home.reopened()
    assert not set(home.services.lake.catalogue.files()) >= set(home.services.lake.paths("segments"))
    keep_house(home.services)
    assert set(home.services.lake.catalogue.files()) >= set(home.services.lake.paths("segments"))


def test_the_upgrade_puts_the_list_the_tokens_and_the_log_in_the_lake(home):
    path = segment_of(home, doc("d", "pears"))
    (ended, old), (_, good) = (home.ledger.tokens.issue(TEAM) for _ in range(2))
    home.ledger.tokens.revoke(ended.id)
    log, lake = home.ledger.access_log.newest(9), home.services.lake
    for folder in ("catalogue", "tokens", "access"):
        shutil.rmtree(lake_file(home, folder))
    lake.put("installation.json", {"id": lake.installation_id(), "format": 2})
    home = home.reopened()
    assert home.ledger.journal.segment(path) and not home.services.lake.upgrading
    home = with_ledger_from(home)
    assert (home.ledger.tokens.find(old), bool(home.ledger.tokens.find(good))) == (None, True)
    assert home.ledger.access_log.newest(9)[-len(log) :] == log
    lake_file(home, path).unlink()
    assert check_lake(home.ledger, home.services.lake) == {path: "missing"}
