"""One contract for a folder and for real MinIO, and the lake on each."""

import io

import pytest

from rag_ingest_dagster.domain.errors import SetupError, TerminalError, TransientError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.stores.lake import LAKE_FORMAT, Lake
from rag_ingest_dagster.stores.locations import open_objects
from rag_ingest_dagster.stores.objects import MissingObjectError
from tests.support.stack import s3_settings


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.services)])
def place(request, tmp_path, make_settings):
    """The location of an empty store, that of one which does not exist, and the settings for both."""
    if request.param == "folder":
        (tmp_path / "there").mkdir()
        return str(tmp_path / "there"), str(tmp_path / "absent"), make_settings()
    server = request.getfixturevalue("minio_server")
    return f"s3://{server.new_bucket()}/a/prefix", "s3://absent", make_settings(**s3_settings(server))


@pytest.fixture
def store(place):
    return open_objects(place[0], place[2])


def test_any_key_round_trips_and_lists_in_byte_order(store):
    keys = sorted(["a b", "a.b", "a/b", "a/c/d", "tab\there", "ї+%20#?.txt", "🍐"], key=str.encode)
    for key in keys:
        store.put(key, io.BytesIO(key.encode()))
    assert [(info.key, info.size) for info in store.list()] == [(key, len(key.encode())) for key in keys]
    assert [info.key for info in store.list(after="a/b")] == keys[3:]
    assert [info.key for info in store.list("a/")] == ["a/b", "a/c/d"]
    for info in store.list():
        with store.open(info.key) as file:
            assert (file.read(), store.head(info.key).etag) == (info.key.encode(), info.etag)


def test_an_overwrite_changes_the_etag_and_a_delete_may_be_repeated(store):
    store.put("a", io.BytesIO(b"one"))
    before = store.head("a").etag
    store.put("a", io.BytesIO(b"three"))
    assert store.head("a").etag != before
    store.delete("a")
    store.delete("a")
    assert (store.head("a"), list(store.list())) == (None, [])


@pytest.mark.parametrize("key", ["absent", "../outside", "/etc/hostname", "a//b", "x" * 2000])
def test_a_key_that_is_absent_or_leads_outside_is_missing(store, key):
    assert store.head(key) is None
    with pytest.raises(MissingObjectError):
        store.open(key)


def test_nothing_is_written_outside(store):
    with pytest.raises(TerminalError):
        store.put("../outside", io.BytesIO(b"x"))


def test_a_store_that_is_not_there_never_looks_empty(place):
    absent = open_objects(place[1], place[2])
    for ask in (lambda: list(absent.list()), lambda: absent.head("a"), lambda: absent.open("a")):
        with pytest.raises(TransientError):
            ask()


def test_a_segment_keeps_every_byte_and_shows_damage(store):
    lake = Lake(store)
    events = [
        RawEvent(b"\xff\x00", "file", 1, 10, None, 100),
        RawEvent(b"", "nats:A:1", 2**40, 11, "a.b", 101, True, "{}"),
    ]
    segment = lake.write_segment("events.2026-03-02.000", events)
    assert lake.read_segment(segment.path, segment.checksum) == (segment, events)
    assert list(lake.paths("segments")) == [segment.path]
    store.put(segment.path, io.BytesIO(b"damaged"))
    with pytest.raises(SetupError, match="damaged"):
        lake.verify(segment)


def test_a_lake_keeps_its_id_and_a_newer_one_is_refused(store):
    lake = Lake(store)
    assert lake.installation_id() is None
    assert lake.install() == lake.installation_id()
    lake.put("installation.json", {"id": "x", "format": LAKE_FORMAT + 1})
    with pytest.raises(SetupError, match="upgrade rag-ingest"):
        lake.installation_id()
