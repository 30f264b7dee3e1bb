"""On a Milvus server each Strong read waits for a time tick, so their number must not grow with the documents."""

from unittest.mock import patch

from rag_ingest_dagster.indexing.steps import sequence
from rag_ingest_dagster.indexing.steps.normalize.step import normalize
from rag_ingest_dagster.indexing.storage import rows_to_rewrite
from tests.support.events import doc, edit, message, paragraphs
from tests.support.milvus import counting_reads, make_chunk


def test_a_search_and_its_context_wait_for_no_tick(home, milvus_uri):
    home.ingest(message("asks", "when are the pears ripe?"), message("answers", "in August", at=5, reply_to="asks"))
    with counting_reads(milvus_uri, home.ledger.generations.live()) as reads:
        assert home.search("pears", context=1, expand=True)[0] in ("asks", "answers")
    assert (reads["strong"], reads["weaker"] >= 3) == (0, True)


def test_rows_that_await_their_new_text_are_narrowed_in_a_few_reads(home, milvus_uri):
    names = [f"m{number}" for number in range(40)]
    home.ingest(*(message(name, "pears") for name in names), doc("d", paragraphs(5)))
    home.capture(*(edit(name, "plums", at=9, visibility="team") for name in names))
    home.capture(doc("d", "plums", at=9, visibility="team"))
    with patch.object(sequence, "STEPS", [step for step in sequence.STEPS if not step.for_removals]):
        home.run(normalize)
    with counting_reads(milvus_uri, home.ledger.generations.live()) as reads:
        home.run(normalize)
    assert [chunk.visibility for chunk in home.chunks()] == ["team"] * 45
    assert 0 < reads["strong"] <= 2


def test_no_row_escapes_a_rewrite_behind_a_gap(milvus_index):
    store, generation = milvus_index.store, milvus_index.generation
    places = {"long": range(150), "torn": [0, 1, 2, 30, 31], "absent": []}
    milvus_index.write(*(make_chunk(name, "pear", place) for name, each in places.items() for place in each))
    keys = [make_chunk(name, "").key for name in places]
    given = {row.chunk.chunk_id for rows in rows_to_rewrite(store, generation, keys) for row in rows}
    assert given == {row.chunk_id for page in store.names(generation) for row in page}
    assert len(given) == 153
