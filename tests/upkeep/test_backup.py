"""A backup is taken while everything runs, and an empty installation is filled from it."""

import io
import json
import stat

import pytest

from rag_ingest_dagster.capture.uploads import delete_document, upload
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.health.health import health
from rag_ingest_dagster.local.servers import ensure_nats
from rag_ingest_dagster.orchestration.build import definitions_for
from rag_ingest_dagster.sources.nats_publisher import publish
from rag_ingest_dagster.stores.backups import BackupPlace
from rag_ingest_dagster.upkeep.backup import back_up
from rag_ingest_dagster.upkeep.erase import erase
from rag_ingest_dagster.upkeep.housekeeping import compact
from rag_ingest_dagster.upkeep.operations import restore
from tests.support.events import TEAM, deleted, doc, user
from tests.support.losses import cut, lake_file, segment_of
from tests.support.stack import s3_settings
from tests.web.client import Api, at

MARKER = "Zanzibarquince"


@pytest.fixture
def place(tmp_path):
    return tmp_path / "backups" / "rag"


@pytest.fixture
def restored(make_home):
    def restore_from(place, like, **settings):
        """Milvus is shared here, and the first installation's collections would spare the second its work."""
        for name in like.services.vectors.collections():
            like.services.vectors.drop(name)
        home = make_home(rebuilding=True, milvus_alias=like.settings.milvus_alias, **settings)
        assert restore(home.runner, str(place))[1].total == 0
        return home

    return restore_from


def test_users_come_back_but_for_one_who_was_erased(home, place, restored):
    home.ingest(doc("d", "pears"), user("ada", full_name=MARKER, active=False), user("bo", name="kiwi", guest=True))
    back_up(home.services, str(place))
    erase(home.services, TEAM, user_id="ada")
    home = restored(place, home)
    assert [home.search("pears", as_user=name) for name in ("ada", "bo", "cy")] == [[], [], ["d"]]
    assert home.ledger.users.called(TEAM, ["kiwi", MARKER.lower()]) == [("bo", "kiwi", None)]


def sent(home, name, text):
    upload(home.services, DocumentKey(TEAM, "media", name), io.BytesIO(text.encode()), filename=name)
    home.settle()


def finding(home):
    return health(home.services, only=["backup"])[0]


def everything_comes_back(home, place, restored, **settings):
    home.ingest(doc("d", "pears", tags=["fruit"]), doc("gone", "plums"), deleted("doc", "gone", at=1))
    sent(home, "a.txt", "an upload")
    (ended, revoked), (_, good) = (home.ledger.tokens.issue(TEAM) for _ in range(2))
    home.ledger.tokens.revoke(ended.id)
    before, log = (home.chunks(), home.edges(), home.statuses()), home.ledger.access_log.newest(9)
    first = back_up(home.services, str(place))
    assert back_up(home.services, str(place)).bytes < first.bytes / 2
    new = restored(place, home, **settings)
    assert ((new.chunks(), new.edges(), new.statuses()), new.embedder.embedded) == (before, [])
    assert (new.ledger.tokens.find(revoked), bool(new.ledger.tokens.find(good))) == (None, True)
    assert new.ledger.access_log.newest(99)[-len(log) :] == log
    assert Api(new).public.get(at("originals", "a.txt")).content == b"an upload"


def test_everything_comes_back_and_is_private(home, place, restored):
    everything_comes_back(home, place, restored)
    assert {stat.S_IMODE(each.stat().st_mode) for each in (place, *place.rglob("*"))} == {0o700, 0o600}


@pytest.mark.services
def test_so_it_does_on_postgresql_and_s3(make_home, restored, postgres_server, minio_server):
    def stack():
        urls = {name: f"s3://{minio_server.new_bucket()}/rag" for name in ("lake_url", "bucket_url")}
        return {"ledger_url": postgres_server.new_database(), **urls, **s3_settings(minio_server)}

    everything_comes_back(make_home(**stack()), f"s3://{minio_server.new_bucket()}/backups", restored, **stack())


def test_the_embedded_buckets_files_come_back_and_those_that_were_removed_stay_out(home, place, restored):
    for name in ("kept", "deleted", "erased"):
        home.put(f"{TEAM}/{name}.txt", name)
    home.scan()
    delete_document(home.services, DocumentKey(TEAM, "media", "deleted.txt"))
    erase(home.services, TEAM, source_id="erased.txt")
    home.put(f"{TEAM}/unscanned.txt", "unscanned")
    back_up(home.services, str(place))
    new = restored(place, home)
    assert new.scan().counts["changed"] == 1
    assert new.texts() == {"kept.txt": ["kept"], "unscanned.txt": ["unscanned"]}


def test_what_the_embedded_stream_has_acknowledged_is_in_it(home, place, restored):
    ensure_nats(home.settings)
    publish(home.services.nats, [RawEvent(json.dumps(doc("d", "pears")).encode(), "file", 1, 0)])
    back_up(home.services, str(place))
    assert restored(place, home).texts() == {"d": ["pears"]}


def test_a_merge_and_an_erasure_during_a_backup_leave_it_whole(make_home, place, restored, monkeypatch):
    home = make_home(partition_events=3)
    for name in "abcdefg":
        home.ingest(doc(name, name))

    store, stored = BackupPlace.store, []

    def meanwhile(*arguments):
        store(*arguments)
        stored.append(arguments)
        if len(stored) == 1:
            assert compact(home.ledger, home.services.lake, home.settings) == 6
            erase(home.services, TEAM, source_id="a")

    monkeypatch.setattr(BackupPlace, "store", meanwhile)
    back_up(home.services, str(place))
    assert sorted(restored(place, home).texts()) == list("bcdefg")


def test_an_interrupted_backup_or_one_of_a_damaged_lake_leaves_the_previous_whole(home, place, restored, monkeypatch):
    home.ingest(doc("first", "pears"))
    back_up(home.services, str(place))
    home.ingest(doc("second", "plums"))
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(BackupPlace, "commit", lambda *_: 1 / 0)
        back_up(home.services, str(place))
    cut(lake_file(home, path := segment_of(home, doc("third", "figs"))))
    with pytest.raises(SetupError, match=path):
        back_up(home.services, str(place))
    assert list(restored(place, home).texts()) == ["first"]


def test_an_erasure_renews_the_scheduled_backup_and_is_applied_to_any_other(make_home, place, tmp_path, restored):
    home = make_home(backup_url=str(place))
    home.ingest(doc("kept", "pears"))
    sent(home, "a.txt", MARKER)
    token, secret = home.ledger.tokens.issue(TEAM)
    for each in (place, older := tmp_path / "older"):
        back_up(home.services, str(each))
    home.ledger.tokens.revoke(token.id)
    erase(home.services, TEAM, source_id="a.txt")

    def holds_it(folder):
        return any(MARKER.encode() in file.read_bytes() for file in folder.rglob("*") if file.is_file())

    assert (holds_it(place), holds_it(older), str(older) in finding(home).summary) == (False, True, True)
    new = restored(older, home)
    assert (list(new.texts()), new.ledger.tokens.find(secret), holds_it(new.settings.home)) == (["kept"], None, False)
    assert not any(new.services.lake.paths("extractions"))


def test_what_would_destroy_something_is_refused(make_home, place):
    home, other = make_home(), make_home()
    for each in (home, other):
        each.ingest(doc("d", "pears"))
    with pytest.raises(SetupError, match="there is no backup"):
        restore(other.runner, str(place))
    back_up(home.services, str(place))
    with pytest.raises(SetupError, match="another installation"):
        back_up(other.services, str(place))
    with pytest.raises(SetupError, match="not empty"):
        restore(other.runner, str(place))
    with pytest.raises(SetupError, match="inside the bucket"):
        back_up(home.services, str(home.bucket / TEAM))


def test_a_damaged_backup_is_named_and_a_restore_that_stopped_can_be_run_again(home, make_home, place):
    home.ingest(doc("d", "pears"))
    back_up(home.services, str(place))
    blob = max((file for file in place.rglob("*/*") if file.is_file()), key=lambda file: file.stat().st_size)
    whole, new = blob.read_bytes(), make_home(rebuilding=True, milvus_alias=home.settings.milvus_alias)
    blob.write_bytes(whole[::-1])
    with pytest.raises(SetupError, match=blob.name):
        restore(new.runner, str(place))
    with pytest.raises(SetupError, match="rag-ingest restore"):
        new.reopened(rebuilding=False).search("pears")
    blob.write_bytes(whole)
    new = new.reopened(rebuilding=True)
    restore(new.runner, str(place))
    assert new.search("pears") == ["d"]


def test_a_destination_switches_on_the_schedule_and_the_finding(make_home, place):
    def schedules(home):
        return {each.name for each in definitions_for(home.settings, lambda: home.services).schedules}

    home = make_home()
    assert (finding(home).state, "backup_schedule" in schedules(home)) == ("ok", False)
    home = home.reopened(backup_url=str(place))
    assert (finding(home).state, "backup_schedule" in schedules(home)) == ("warning", True)
    job = definitions_for(home.settings, lambda: home.services).resolve_job_def("backup")
    assert job.execute_in_process().success
    assert (finding(home).state, finding(home.reopened(alert_backup_seconds=0.001)).state) == ("ok", "failed")
