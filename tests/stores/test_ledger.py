"""One contract for the ledger on SQLite and on real PostgreSQL."""

import runpy
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date

import numpy as np
import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import inspect, text, update

from rag_ingest_dagster.domain.conversations import Size
from rag_ingest_dagster.domain.documents import Document, Status
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.media import MediaRef
from rag_ingest_dagster.domain.text import Passage
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.stores.ledger import Ledger, formats, schema, unread
from rag_ingest_dagster.stores.ledger.documents import Placement, Record
from rag_ingest_dagster.stores.ledger.facts import Fact
from rag_ingest_dagster.stores.ledger.passages import Cut
from tests.support.fakes import FakeEmbedder


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.services)])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/ledger.db"
    return request.getfixturevalue("postgres_server").new_database()


@pytest.fixture
def ledger(url):
    ledger = Ledger(url)
    yield ledger
    ledger.close()


def placed(ledger, count):
    keys = [DocumentKey("team", "doc", f"'; -- \\ 🍐 {number}") for number in range(count)]
    ledger.documents.place(Placement(key, "p", Queue.CHAT, 10, 2**50 + number) for number, key in enumerate(keys))
    return [key.id for key in keys]


def test_a_transaction_is_all_or_nothing_across_parts(ledger):
    with pytest.raises(ZeroDivisionError), ledger.write():
        ledger.facts.set(Fact("name"), 1)
        placed(ledger, 1)
        raise ZeroDivisionError
    assert (ledger.facts.get(Fact("name")), ledger.documents.ids()) == (None, [])


def test_writers_take_turns_even_while_creating_the_ledger(url):
    def count(_):
        ledger = Ledger(url)
        for _ in range(10):
            with ledger.write():
                ledger.facts.set(Fact("count"), ledger.facts.get(Fact("count", 0)) + 1)
        total = ledger.facts.get(Fact("count"))
        ledger.close()
        return total

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(count, range(4))) == 40


def test_a_snapshot_sees_one_moment(ledger):
    ledger.facts.set(Fact("name"), "before")
    with ledger.snapshot(), ThreadPoolExecutor(1) as pool:
        ledger.facts.get(Fact("name"))
        pool.submit(ledger.facts.set, Fact("name"), "after").result()
        assert ledger.facts.get(Fact("name")) == "before"
    assert ledger.facts.get(Fact("name")) == "after"


def test_work_that_was_marked_again_cannot_be_finished_with_the_old_token(ledger):
    ids = placed(ledger, 5)
    ledger.work.mark_each("target", ids, "lease")
    pages = list(ledger.work.pages("lease", "target", max_bytes=20))
    assert [[task.document for task in page] for page in pages] == [ids[:2], ids[2:4], ids[4:]]
    ledger.work.mark_each("target", ids[:1])
    ledger.work.finish("target", [task for page in pages for task in page])
    assert [(row.document, row.lease) for row in ledger.work.of_documents(ids)] == [(ids[0], None)]


def test_a_write_that_never_ended_leaves_its_documents_marked(ledger):
    ids = placed(ledger, 2)
    ledger.leases.start("lease", "run", -1)
    assert ledger.leases.begin_write("lease", "target", ids)
    ledger.leases.reap()
    assert (ledger.work.backlog(["target"]).documents, ledger.leases.begin_write("lease", "target", ids)) == (2, False)


def test_a_lock_dies_with_its_holder(ledger, url):
    code = "import sys\nfrom rag_ingest_dagster.stores.ledger import Ledger\n"
    code += "from rag_ingest_dagster.locks import LockName\n"
    code += "with Ledger(sys.argv[1]).lock(LockName.SCAN): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code, url], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with ledger.lock(LockName.SCAN, wait=False) as taken, ledger.lock(LockName.CAPTURE, wait=False) as other:
            assert (taken, other.still_held()) == (None, True)
        holder.kill()
    with ledger.lock(LockName.SCAN) as lock, ledger.lock(LockName.SCAN) as again:
        assert (again, lock.still_held()) == (lock, True)


def test_object_keys_sort_by_bytes_and_vectors_round_trip(ledger):
    ledger.objects.note("disk", dict.fromkeys(["a", "B", "a-b", "a/b", "é", "raw\udcff"], "etag"))
    assert sorted(ledger.objects.between("disk", "B", "a/b")) == ["a", "a-b", "a/b"]
    assert list(ledger.objects.etags("disk", ["raw\udcff"])) == ["raw\udcff"]
    ledger.vector_cache.put("model", {"hash": np.array([0.6, -0.8], dtype=np.float32)})
    kept = ledger.vector_cache.get("model", ["hash"])["hash"]
    assert (kept.dtype, kept.tolist()) == (np.float32, [1229 / 2048, -1638 / 2048])
    assert ledger.vector_cache.get("another", ["hash"]) == {}


def test_an_upgrade_keeps_every_vector_of_32_bits(ledger):
    vectors = np.random.default_rng(0).uniform(-1, 1, (3, 701, 4)).astype("<f4")
    rows = [
        {"text_hash": str(text), "model": str(model), "stored_at": 0, "vector": vectors[model, text].tobytes()}
        for model, text in np.ndindex(3, 701)
    ]
    with ledger.write() as connection, Operations.context(MigrationContext.configure(connection)):
        ledger.database.upsert(schema.vectors, rows)
        runpy.run_path(formats.MIGRATIONS / "versions/format_3.py")["_halve_vectors"]()
    for model, wanted in enumerate(vectors):
        kept = ledger.vector_cache.get(str(model), map(str, range(701)))
        np.testing.assert_allclose([kept[str(text)] for text in range(701)], wanted, atol=3e-4)


def test_partitions_go_on_past_a_thousand_in_a_day(ledger):
    for number in (999, 1000):
        ledger.journal.extend_partition(f"events.2026-03-02.{number}", 5, [7, 3])
    assert ledger.journal.open_partition("events", date(2026, 3, 2), 5) == ("events.2026-03-02.1001", 5)
    assert ledger.journal.span(["events.2026-03-02.999"]) == (3, 7)


def test_a_newer_format_is_refused(ledger, url):
    ledger.database.change(update(schema.format_record).values(version_num=str(schema.LEDGER_FORMAT + 1)))
    with pytest.raises(SetupError, match="upgrade rag-ingest"):
        Ledger(url)


@pytest.mark.parametrize("ending", ["pass", "raise ZeroDivisionError"])
def test_a_migration_runs_on_opening_and_is_all_or_nothing(ledger, url, tmp_path, monkeypatch, ending):
    ledger.facts.set(Fact("kept"), 1)
    following = schema.LEDGER_FORMAT + 1
    folder = shutil.copytree(formats.MIGRATIONS, tmp_path / "migrations")
    (folder / "versions/next.py").write_text(
        f"from alembic import op\nrevision, down_revision = '{following}', '{following - 1}'\n"
        f"def upgrade():\n    op.execute('CREATE TABLE rag_next (id INTEGER)')\n    {ending}\n"
    )
    monkeypatch.setattr(formats, "MIGRATIONS", folder)
    monkeypatch.setattr(schema, "LEDGER_FORMAT", following)
    works = ending == "pass"
    if works:
        Ledger(url).close()
    else:
        with pytest.raises(ZeroDivisionError):
            Ledger(url)
    assert ledger.database.value(text("SELECT version_num FROM rag_format")) == str(following - (not works))
    assert (inspect(ledger.database.engine).has_table("rag_next"), ledger.facts.get(Fact("kept"))) == (works, 1)


@pytest.mark.services
def test_a_lock_lost_with_its_connection_is_noticed(postgres_server):
    ledger = Ledger(postgres_server.new_database())
    with ledger.lock(LockName.VECTORS) as lock:
        ledger.database.rows(text("SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'"))
        with pytest.raises(TransientError, match="lock was lost"):
            lock.check()
    with ledger.lock(LockName.VECTORS, wait=False) as lock:
        assert lock.still_held()
    ledger.close()


@pytest.mark.services
def test_a_database_that_refuses_us_shows_no_password(postgres_server):
    with pytest.raises(TransientError) as refusal:
        Ledger(f"postgresql://nobody:s3cret@127.0.0.1:{postgres_server.port}/absent")
    assert "s3cret" not in str(refusal.value)


@pytest.mark.services
def test_on_postgresql_writers_of_other_documents_pass_each_other_and_the_whole_lock_waits_for_all(postgres_server):
    with closing(Ledger(postgres_server.new_database())) as ledger, ThreadPoolExecutor(2) as others:

        def take(**how):
            with ledger.lock(LockName.VECTORS, **how) as lock:
                return bool(lock)

        def blocked():
            return ledger.database.value(text("SELECT count(*) FROM pg_locks WHERE NOT granted"))

        with ledger.lock(LockName.VECTORS, shares=["a", "b"]):
            assert others.submit(take, shares=["c"]).result(60)
            assert not others.submit(take, wait=False).result(60)
            same = others.submit(take, shares=["c", "b"])
            while not blocked():
                assert not same.done()
        assert same.result(60)


def test_neighbours_come_in_order_of_time_and_cuts_are_copied_with_their_headers(ledger):
    keys = [DocumentKey("team", "message", name) for name in ("b", "9", "10", "A")]
    common = {"digest": "", "receipt": 0, "source_type": "message", "content": "x", "reply_to": "b"}
    states = [Document(key=key, created_at=time, **common) for key, time in zip(keys, (-5, 0, 0, 7), strict=True)]
    ledger.documents.place(Placement(key, "p", Queue.CHAT, 0, 0) for key in keys)
    ledger.documents.save([Record(state.key, state, None, visibility="public") for state in states])
    passage = Passage("text", 3, header="Ada:")
    wanted, ids = [(states[n].chunk(0, passage), Size(back=5, ahead=2)) for n in (2, 0)], [key.id for key in keys]
    middle, first = ledger.conversations.around(wanted, ["public"])
    assert (middle["before"], middle["after"], middle["answered"]) == (ids[1::-1], ids[3:], ids[:1])
    assert first["replies"] == ids[1:3]

    ledger.passages.save("old", {"d": (Cut("basis", 1, chunker="1"), [passage])})
    ledger.passages.copy(["d"], "old", "new")
    assert ledger.passages.of_documents("new", ["d"]) == {"d": {0: passage}}
    (row,) = ledger.passages.to_embed(Generation("new", FakeEmbedder().info, 256), ["d"])
    assert row.text == passage.embedded


def test_a_queue_s_batch_is_shared_among_its_teams_on_either_database(ledger):
    sizes = {"": 1, "big": 40, "Small": 2, "млин": 9}
    keys = [DocumentKey(team, "doc", str(number)) for team, size in sizes.items() for number in range(size)]
    ledger.documents.place(Placement(key, "p", Queue.CHAT, 1, place) for place, key in enumerate(keys))
    ledger.work.mark_each("target", [key.id for key in keys])
    assert ledger.queues.next_partition(Queue.CHAT, ["other", "target"]) == "p"
    for lease, partition, expected in [
        ("a", None, {"": 1, "Small": 2, "big": 4, "млин": 4}),
        ("b", "p", {"big": 6, "млин": 5}),
    ]:
        ledger.queues.take_next(lease, ["other", "target"], Queue.CHAT, partition, 11, 100)
        assert Counter(row.team_id for row in ledger.work.leased(lease, 100)) == expected


def test_unread_files_are_found_by_their_reason_and_name(ledger):
    records = []
    for name, outcome, reason, detail in [
        ("a.MSG", Status.SKIPPED, "unsupported-type", "no reader"),
        ("b.bin", Status.SKIPPED, "unsupported-type", "no reader"),
        ("c.msg", Status.SKIPPED, "too-large", "over a limit"),
        ("d.png", Status.FAILED, "it needs OCR, and more", None),
    ]:
        key, media = DocumentKey("team", "media", name), MediaRef(name, "default", f"team/{name}", None)
        state = Document(key=key, digest="", receipt=0, source_type="media", created_at=0, media=media)
        records.append(Record(key, state, outcome, reason, detail=detail))
    ledger.documents.place(Placement(record.key, "p", Queue.FILES, 0, 0) for record in records)
    ledger.documents.save(records)
    assert unread.skip_details(ledger.database, "unsupported-type") == ["no reader"]
    chosen = unread.skipped_with(["no reader"]) & unread.file_ending_in([".msg", "._in"])
    assert ledger.documents.ids(chosen) == [records[0].key.id]
    assert ledger.documents.count(unread.skipped_with([]) | unread.failed_with("it needs OCR")) == 1


def test_a_column_of_hashes_keeps_and_finds_any_other_name_too(ledger):
    digest = DocumentKey("team", "doc", "d").id
    names = [digest, digest.upper(), f"{digest}-{digest[:16]}", "0" * 20 + digest[20:], "z" * 64, "1798", "🍐", ""]
    for name in names:
        ledger.versions.reject(name, name, "no")
    assert [ledger.versions.rejections([name]) for name in names] == [{(name, name): "no"} for name in names]
    assert (len(ledger.versions.rejections(names)), ledger.versions.rejections([digest[:32]])) == (len(names), {})
