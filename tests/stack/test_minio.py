"""The media bucket on real MinIO, by scan and by notification."""

import asyncio
import base64
import time
from contextlib import contextmanager

import nats
import pytest

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.pipeline.audit import audit
from rag_ingest_dagster.pipeline.scan import scan_bucket
from rag_ingest_dagster.pipeline.streams import tail_streams
from tests.support.events import paragraphs
from tests.support.files import pdf_bytes
from tests.support.servers import MinioServer
from tests.support.stack import s3_settings

pytestmark = pytest.mark.services

NOTIFY = """<NotificationConfiguration><QueueConfiguration><Queue>arn:minio:sqs::RAG:nats</Queue>
<Event>s3:ObjectCreated:*</Event><Event>s3:ObjectRemoved:*</Event></QueueConfiguration></NotificationConfiguration>"""
NAME = "звіти/plan + 50%.txt"


@pytest.fixture
def scanned(make_home, minio_server):
    url = f"s3://{minio_server.new_bucket()}/media"
    return make_home(bucket_url=url, bucket_visibility="public", **s3_settings(minio_server))


@contextmanager
def notified(make_home, nats_url):
    async def create_stream():
        client = await nats.connect(nats_url)
        await client.jetstream().add_stream(name="APP", subjects=["file.>"])
        await client.close()

    asyncio.run(create_stream())
    target = {"ENABLE": "on", "ADDRESS": nats_url.removeprefix("nats://"), "SUBJECT": "file.notification"}
    with MinioServer({f"MINIO_NOTIFY_NATS_{name}_RAG": value for name, value in target.items()}) as server:
        bucket = server.new_bucket()
        server.request("PUT", f"/{bucket}?notification=", NOTIFY)
        yield make_home(bucket_url=f"s3://{bucket}/media", nats_url=nats_url, nats_streams="APP", **s3_settings(server))


def upload_shrink_and_delete(home, catch_up):
    home.put(f"orchard/{NAME}", paragraphs(3))
    catch_up()
    assert home.texts() == {NAME: paragraphs(3).split("\n\n")}
    home.put(f"orchard/{NAME}", "short")
    catch_up()
    assert home.texts() == {NAME: ["short"]}
    home.services.buckets.default.delete(f"orchard/{NAME}")
    catch_up()
    assert (home.texts(), home.edges(), audit(home.services).total) == ({}, set(), 0)


def test_by_scan(scanned):
    upload_shrink_and_delete(scanned, scanned.scan)


def test_by_notification(make_home, nats_url):
    with notified(make_home, nats_url) as home:

        def catch_up():
            tail_streams(home.services, 60, linger=60, worth_ending=lambda: home.pending > 0)
            home.settle()

        upload_shrink_and_delete(home, catch_up)


def test_a_file_deleted_while_it_is_extracted_stays_deleted(scanned, monkeypatch):
    extract = scanned.services.extraction.extract

    def overtaken(*arguments):
        scanned.services.buckets.default.delete("orchard/a.pdf")
        assert scan_bucket(scanned.services, 60).counts["vanished"] == 1
        return extract(*arguments)

    monkeypatch.setattr(scanned.services.extraction, "extract", overtaken)
    scanned.put("orchard/a.pdf", pdf_bytes(["words"]))
    assert scanned.scan().counts["files_extracted"] == 1
    assert (scanned.texts(), scanned.edges(), scanned.statuses()) == ({}, set(), {"a.pdf": ("Deleted", None)})


def test_an_unreachable_bucket_deletes_nothing_and_fails_no_document(scanned, minio_server):
    scanned.put("orchard/old.txt", "old")
    scanned.scan()
    scanned.put("orchard/new.txt", "new")
    scan_bucket(scanned.services, 60)
    minio_server.stop()
    try:
        for attempt in (scanned.scan, scanned.settle):
            with pytest.raises(TransientError, match="cannot be reached"):
                attempt()
    finally:
        minio_server.start()
    assert (scanned.texts(), scanned.statuses()["new.txt"][0]) == ({"old.txt": ["old"]}, "Pending")
    scanned.scan()
    assert sorted(scanned.texts()) == ["new.txt", "old.txt"]


def test_a_corrupt_version_leaves_the_old_text_answering(scanned):
    for data in (pdf_bytes(["good words"]), b"%PDF-1.7 cut short"):
        scanned.put("orchard/a.pdf", data)
        scanned.scan()
    assert (scanned.search("good words"), scanned.statuses()["a.pdf"][0]) == (["a.pdf"], "Failed")


def test_the_stock_resolver_reads_an_objects_metadata(scanned):
    bucket = scanned.services.buckets.default
    collection = f"=?UTF-8?B?{base64.b64encode('звіти'.encode()).decode()}?="
    labels = {
        "Team-Id": "orchard",
        "owner-type": "Post",
        "owner-id": "7",
        "collection": collection,
        "visibility": "Team",
    }
    name = bucket.location.split("/")[2]
    bucket._client.put_object(
        Bucket=name, Key="media/blobs/1", Body=b"<h1>Hi</h1>", ContentType="text/html", Metadata=labels
    )
    bucket._client.put_object(Bucket=name, Key="media/orchard/folder/", Body=b"")
    scanned.ingest({"event_type": "upload.complete", "id": "f", "disk": "default", "key": "blobs/1", "ts": time.time()})
    scanned.scan()
    (chunk,) = scanned.chunks()
    assert (chunk.text, chunk.owner_type, chunk.owner_id, chunk.collection, chunk.visibility) == (
        "Hi",
        "Post",
        "7",
        "звіти",
        "team",
    )
    assert (list(scanned.documents()), scanned.documents("blobs")) == (["f"], {})
