"""Files that events name: claims, attachments, upload notices, and the walls between teams."""

import uuid
from pathlib import Path

import pytest

from rag_ingest_dagster import MediaRef
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.dead_letters import retry
from tests.support.events import MORNING, deleted, edit, message, uploaded
from tests.support.letters import list_dead_letters


@pytest.mark.parametrize("scan_first", [True, False])
def test_a_named_object_is_one_document_and_its_claim_outlives_a_delete(home, scan_first):
    home.put("orchard/docs/a.txt", "one")
    if scan_first:
        home.scan()
    home.ingest(uploaded("f", "orchard/docs/a.txt", visibility="team", owner_type="User", owner_id=7))
    home.scan()
    assert (home.texts(), list(home.documents())) == ({"f": ["one"]}, ["f"])
    assert home.chunks()[0].created_at == MORNING
    announced = [row.body["source_id"] for row in home.ledger.outbox.oldest(9) if row.subject == "rag.media.ingested"]
    assert announced.count("f") == 1
    home.put("orchard/docs/a.txt", "two")
    home.scan()
    (chunk,) = home.chunks()
    assert (chunk.text, chunk.visibility, chunk.owner_id, chunk.collection) == ("two", "team", "7", "docs")
    home.ingest(deleted("file", "f", at=1))
    home.put("orchard/docs/a.txt", "three")
    home.scan()
    assert (home.texts(), home.edges()) == ({}, set())


def test_a_named_object_that_goes_before_any_scan_saw_it_is_deleted(home):
    home.put("orchard/a.txt", "brief")
    home.ingest(uploaded("f", "orchard/a.txt"), uploaded("never", "orchard/never.txt"))
    (home.bucket / "orchard/a.txt").unlink()
    home.scan()
    assert {name: status for name, (status, _) in home.statuses().items()} == {"f": "Deleted", "never": "Failed"}


def test_no_event_reads_outside_the_bucket_or_from_another_team(home, tmp_path):
    (tmp_path / "outside.txt").write_text("outside")
    home.put("rival/scanned.txt", "theirs")
    home.put("uploads/claimed.txt", "theirs")
    home.ingest(uploaded("theirs", "uploads/claimed.txt", team="rival"))
    (home.bucket / "link.txt").symlink_to(tmp_path / "outside.txt")
    home.scan()
    home.put("rival/unscanned.txt", "theirs")
    keys = ["../../outside.txt", str(tmp_path / "outside.txt"), "link.txt", "orchard/../rival/scanned.txt"]
    keys += ["rival/scanned.txt", "rival/unscanned.txt", "uploads/claimed.txt"]
    home.ingest(*(uploaded(str(number), key) for number, key in enumerate(keys)))
    home.ingest(message("m", "see", attachments=[{"id": "attached", "storage_key": "rival/scanned.txt"}]))
    retry(home.services, home.ledger.dead_letters.newest(), "test")
    home.run(rerun=True)
    assert home.texts() == {"m": ["see"]}
    assert [status for status, _ in home.statuses().values()].count("Failed") == len(keys) + 1
    assert (sorted(home.texts("rival")), home.texts("default")) == (["scanned.txt", "theirs"], {})


def test_an_attachment_takes_its_messages_labels_and_goes_with_it(home):
    home.put("orchard/a.txt", "attached words")
    home.scan()
    attachments = [{"file_id": "f", "storage_key": "orchard/a.txt", "name": "Plan.txt"}]
    home.ingest(message("m", "", attachments=attachments, visibility="team", channel_id="c"))
    (chunk,) = home.chunks()
    assert (chunk.source_id, chunk.visibility, chunk.channel_id, chunk.title) == ("f", "team", "c", "Plan.txt")
    assert (("File", "f"), "ATTACHED_TO", ("Message", "m")) in home.edges()
    home.ingest(edit("m", "", at=1, visibility="confidential"))
    assert [(each.source_id, each.visibility, each.text) for each in home.chunks()] == [("f", "confidential", "")]
    home.ingest(deleted("message", "m", at=2))
    home.scan()
    assert (home.texts(), home.edges()) == ({}, set())
    assert not audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total


def test_editing_a_message_does_not_undo_its_attachments_delete(home):
    home.put("orchard/a.txt", "words")
    attachments = [{"file_id": "f", "storage_key": "orchard/a.txt"}]
    home.ingest(message("m", "one", attachments=attachments), deleted("file", "f", at=1))
    home.ingest(edit("m", "two", at=2, attachments=attachments))
    assert home.texts() == {"m": ["two"]}


def complete(upload_id, key, disk="default"):
    return {"event_type": "upload.complete", "payload": {"id": upload_id, "disk": disk, "key": key}}


def test_upload_complete_reads_a_named_disk_through_the_stock_resolver(make_home, tmp_path):
    (tmp_path / "archive/orchard/minutes").mkdir(parents=True)
    (tmp_path / "archive/orchard/minutes/a.txt").write_text("archived")
    home = make_home(disks={"archive": str(tmp_path / "archive")})
    home.ingest(
        complete(9, "orchard/minutes/a.txt", "archive"), complete(1, "orchard/none.txt"), complete(2, "k", "other")
    )
    assert [(each.source_id, each.collection, each.text) for each in home.chunks()] == [("9", "minutes", "archived")]
    missing, unknown = (letter["reason"] for letter in list_dead_letters(home.ledger))
    assert ("not in its bucket" in missing, "RAG_DISKS" in unknown) == (True, True)
    home.put("orchard/none.txt", "arrived late")
    retry(home.services, home.ledger.dead_letters.newest(), "test")
    home.settle()
    assert (home.texts()["1"], len(list_dead_letters(home.ledger))) == (["arrived late"], 1)


def test_a_users_resolver_may_be_async_decline_or_fail(make_home):
    async def resolve(payload):
        if payload["id"] == "broken":
            raise KeyError("secret detail")
        return (
            MediaRef("f", payload["disk"], payload["key"], "text/plain", "Post", "3", "c", "orchard")
            if payload["id"] == "good"
            else None
        )

    home = make_home({"resolve": resolve})
    home.put("blob", "resolved")
    home.ingest(*(complete(name, "blob") for name in ("broken", "declined", "good")))
    assert [(each.source_id, each.owner_type, each.owner_id) for each in home.chunks()] == [("f", "Post", "3")]
    assert [letter["reason"] for letter in list_dead_letters(home.ledger)] == [
        "the resolver raised KeyError; see the log, then retry"
    ]


def test_upload_complete_keeps_its_events_labels(home):
    home.put("orchard/a.txt", "words")
    hidden = complete("hidden", "orchard/a.txt")
    hidden["payload"]["indexed"] = False
    home.ingest(complete("f", "orchard/a.txt") | {"user_id": "u7", "channel_id": "c", "visibility": "Team"}, hidden)
    assert [(each.source_id, each.user_id, each.channel_id, each.visibility) for each in home.chunks()] == [
        ("f", "u7", "c", "team")
    ]


def test_a_hint_with_broken_text_or_a_resolvers_own_types_stalls_nothing(make_home):
    def resolve(payload):
        return MediaRef(uuid.UUID(int=1), "default", Path(payload["key"]), None, tenant_ref=payload["team"])

    home = make_home({"resolve": resolve})
    home.put("blob", "words")
    notification = {"Records": [{"s3": {"bucket": {"name": "bucket"}, "object": {"key": "t/\ud83d.txt"}}}]}
    uploads = [
        {"event_type": "upload.complete", "id": 1, "disk": "d", "key": "blob", "team": team}
        for team in ("\ud83d", "orchard")
    ]
    home.ingest(notification, *uploads)
    assert (home.texts(), len(list_dead_letters(home.ledger))) == ({str(uuid.UUID(int=1)): ["words"]}, 1)


@pytest.mark.parametrize("attached", [False, True])
def test_a_later_claim_narrows_every_document_of_the_object(home, attached):
    def labels():
        return {each.source_id: each.visibility for each in home.chunks()}

    def other(at, visibility):
        if not attached:
            return uploaded("other", "orchard/a.txt", at=at, visibility=visibility)
        listed = {"attachments": [{"id": "other", "storage_key": "orchard/a.txt"}]} if at == 0 else {}
        return message("m", "", at=at, visibility=visibility, **listed)

    home.put("orchard/a.txt", "words")
    home.ingest(other(0, "public"), uploaded("copy", "orchard/a.txt", at=1, visibility="public"))
    assert labels() == {"other": "public", "copy": "public"}
    home.ingest(other(2, "confidential"))
    home.put("orchard/a.txt", "secret words")
    home.scan()
    assert labels() == {"other": "confidential", "copy": "confidential"}
    home.ingest(uploaded("copy", "orchard/a.txt", at=3, visibility="public"))
    assert labels() == {"other": "confidential", "copy": "public"}


def test_an_unlabelled_attachment_never_widens_a_file(make_home):
    home = make_home(bucket_visibility="internal")
    for name in ("secret", "plain"):
        home.put(f"orchard/{name}.txt", name)
    home.ingest(uploaded("f1", "orchard/secret.txt", visibility="confidential"), uploaded("f2", "orchard/plain.txt"))
    attachments = [{"storage_key": "orchard/secret.txt"}, {"id": "f2", "storage_key": "orchard/plain.txt"}]
    home.ingest(message("m", "", attachments=attachments))
    assert {each.source_id: each.visibility for each in home.chunks()} == {
        "f1": "confidential",
        "secret.txt": "confidential",
        "f2": "internal",
    }
