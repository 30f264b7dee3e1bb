"""The media bucket on real MinIO, by scan and by notification."""

import base64
import io
import time
from contextlib import contextmanager

import pytest
from botocore.stub import Stubber

from rag_ingest_dagster.capture.scan import scan_bucket
from rag_ingest_dagster.capture.streams import tail_streams
from rag_ingest_dagster.domain.errors import TerminalError, TransientError
from rag_ingest_dagster.stores.s3 import S3Objects
from rag_ingest_dagster.upkeep.audit import audit
from tests.support.events import paragraphs
from tests.support.files import pdf_bytes
from tests.support.jetstream import on_nats, stream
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
    on_nats(nats_url, stream("APP", "file.>"))
    target = {"ENABLE": "on", "ADDRESS": nats_url.removeprefix("nats://"), "SUBJECT": "file.notification"}
    with MinioServer({f"MINIO_NOTIFY_NATS_{name}_RAG": value for name, value in target.items()}) as server:
        bucket = server.new_bucket()
        server.request("PUT", f"/{bucket}?notification=", NOTIFY)
        settings = s3_settings(server) | {"nats_url": nats_url, "nats_streams": "APP"}
        yield make_home(bucket_url=f"s3://{bucket}/media", bucket_visibility="public", **settings)


def upload_shrink_and_delete(home, catch_up):
    home.put(f"orchard/{NAME}", paragraphs(3))
    catch_up()
    assert home.texts() == {NAME: paragraphs(3).split("\n\n")}
    home.put(f"orchard/{NAME}", "short")
    catch_up()
    assert home.texts() == {NAME: ["short"]}
    home.services.buckets.default.delete(f"orchard/{NAME}")
    catch_up()
    assert (
        home.texts(),
        home.edges(),
        audit(home.services.ledger, home.services.lake, home.services.vectors, home.services.graph).total,
    ) == ({}, set(), 0)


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


@pytest.fixture(scope="module")
def tls_minio():
    """MinIO takes a customer's key only over TLS, where boto3 also sends its checksums in another way."""
    with MinioServer(tls=True) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_CA_BUNDLE", str(server.certificate))
        yield server


@pytest.mark.parametrize("found_by", ["scan", "notification"])
def test_an_object_that_cannot_be_read_fails_alone_and_is_not_taken_for_gone(make_home, tls_minio, found_by):
    name, keys = tls_minio.new_bucket(), ["orchard/denied.txt", "orchard/own-key.txt", "orchard/plain.txt"]
    access, secret = tls_minio.limited_keys(
        {"Effect": "Allow", "Action": "s3:*", "Resource": "arn:aws:s3:::*"},
        {"Effect": "Deny", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{name}/{keys[0]}"},
    )
    settings = s3_settings(tls_minio) | {"s3_access_key": access, "s3_secret_key": secret}
    home = make_home(bucket_url=f"s3://{name}", bucket_visibility="public", **settings)
    for key in keys:
        encryption = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32} if key == keys[1] else {}
        home.services.buckets.default._client.put_object(Bucket=name, Key=key, Body=b"words", **encryption)
    if found_by == "scan":
        home.scan()
    else:
        records = [
            {"eventName": "s3:ObjectCreated:Put", "s3": {"bucket": {"name": name}, "object": {"key": key}}}
            for key in keys
        ]
        home.ingest({"Records": records})
    statuses = home.statuses()
    assert (home.texts(), statuses["denied.txt"][0], statuses["own-key.txt"][0]) == (
        {"plain.txt": ["words"]},
        "Failed",
        "Failed",
    )
    assert "is refused" in statuses["denied.txt"][1]
    assert "SSE-C" in statuses["own-key.txt"][1]


@pytest.mark.parametrize(
    ("status", "code", "raised", "says"),
    [
        (403, "InvalidObjectState", TerminalError, "archived"),
        (400, "InvalidRequest", TerminalError, "SSE-C"),
        (400, "KMS.DisabledException", TerminalError, "KMS.DisabledException"),
        (400, "RequestTimeout", TransientError, "RequestTimeout"),
        (400, "ExpiredToken", TransientError, "ExpiredToken"),
        (503, "SlowDown", TransientError, "SlowDown"),
    ],
)
def test_answers_that_only_aws_gives(scanned, status, code, raised, says):
    bucket = scanned.services.buckets.default
    with Stubber(bucket._client) as aws, pytest.raises(raised, match=says):
        aws.add_client_error("get_object", code, http_status_code=status)
        for _ in range(2):
            aws.add_response("list_objects_v2", {"Contents": [{"Key": "media/a.txt", "Size": 1, "ETag": '"e"'}]})
        bucket.open("a.txt")


def test_a_custom_endpoint_gets_only_the_checksum_that_every_store_knows(make_settings, tls_minio):
    store, sent = S3Objects("locked", "", make_settings(**s3_settings(tls_minio))), []
    # A bucket that locks its objects takes none without a checksum.
    store._client.create_bucket(Bucket="locked", ObjectLockEnabledForBucket=True)
    rule = {"ObjectLockEnabled": "Enabled", "Rule": {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}}
    store._client.put_object_lock_configuration(Bucket="locked", ObjectLockConfiguration=rule)
    store._client.meta.events.register("before-send", lambda request, **_: sent.extend(map(str.lower, request.headers)))
    store.put("a", io.BytesIO(b"words"))
    with store.open("a") as stored:
        assert stored.read() == b"words"
    assert [name for name in sent if any(word in name for word in ("checksum", "trailer", "md5"))] == ["content-md5"]
    on_aws = S3Objects("any", "", make_settings(s3_access_key="a", s3_secret_key="b"))
    assert on_aws._client.meta.config.request_checksum_calculation == "when_supported"


def test_a_name_that_minio_would_never_store_is_missing(scanned):
    assert [scanned.services.buckets.default.head(key) for key in ("a//b", "x" * 300, "a/./b")] == [None] * 3
