"""A generation keeps its recipe for life, and a reindex brings today's."""

from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch

import pytest

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.text import Passage
from rag_ingest_dagster.sources.details import Details
from rag_ingest_dagster.text.headers import Headers
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.operations import reindex
from tests.support.events import MORNING, doc, edit, message, paragraphs
from tests.support.fakes import WordTokenizer
from tests.support.recipes import with_recipe

DETAILS = {"author_name": "Ada", "thread_id": "t", "reply_to": "q", "metadata": {"row": 4}}
EVENTS = [message("m", "Monday", **DETAILS), edit("m", "Tuesday", at=60), doc("d", "Keep them cold", title="Pears")]


def details(home):
    chunk = next(each for each in home.chunks() if each.source_id == "m")
    return {name: value for name in (*DETAILS, "sent_at") if (value := getattr(chunk, name))}


def test_a_reindex_of_the_first_recipe_brings_everything_from_the_lake(home):
    with_recipe(home, 1)
    with patch.object(Details, "__init__", lambda self, *_: vars(self).update(values={}, notes=[])):
        home.ingest(*EVENTS)
    assert details(home) == {}
    with pytest.raises(TransientError, match="upgrading"):
        home.search("tuesday")

    change = reindex(home.runner)
    assert (change.swapped, change.new_score) == (True, None)
    assert details(home) == DETAILS | {"sent_at": MORNING}
    assert (
        home.search("tuesday")[0],
        audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total,
    ) == ("m", 0)


def test_a_reindex_reuses_cuts_until_the_chunker_changes(home):
    home.ingest(doc("d", paragraphs(2), title="Pears"))
    before, cut = home.chunks(), "rag_ingest_dagster.indexing.steps.normalize.cut"
    with patch(f"{cut}.chunk_blocks", return_value=[Passage("cut anew", 2)]):
        assert reindex(home.runner).swapped
        assert home.chunks() == before
        with patch(f"{cut}.chunker_version", return_value="next"):
            assert reindex(home.runner, force=True).swapped
    assert home.texts() == {"d": ["cut anew"]}


def test_the_audit_sees_each_new_column_change(home):
    home.ingest(*EVENTS)
    live, chunk = home.ledger.generations.live(), next(each for each in home.chunks() if each.source_id == "m")
    (row,) = home.services.vectors.fetch(live, [chunk.chunk_id])
    altered = {
        "author_name": "Bo",
        "thread_id": "u",
        "reply_to": "r",
        "sent_at": MORNING + timedelta(1),
        "metadata": {},
    }
    home.services.vectors.upsert(live, [replace(chunk, **altered)], row.vector[None])
    (finding,) = audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).findings
    assert all(name in finding.detail for name in altered)


def test_a_new_title_is_embedded_and_a_narrower_label_is_not(home):
    home.ingest(doc("d", "cold", title="Pears"))
    home.ingest(doc("d", "cold", title="Plums", at=1))
    home.ingest(doc("d", "cold", title="Plums", at=2, visibility="confidential"))
    assert home.embedder.embedded == ["Pears\ncold", "Plums\ncold"]


def test_a_header_takes_only_the_room_that_the_text_leaves_in_the_first_passages():
    passages = [Passage("a", 1), Passage("b", 6), Passage("c", 10), Passage("# one two three\n\nd", 5), Passage("e", 1)]
    headed = Headers(WordTokenizer(), window=10).put_on(passages, "one two three")
    assert [(each.header, each.tokens) for each in headed] == [
        ("one two three", 4),
        ("one two", 8),
        (None, 10),
        (None, 5),
        (None, 1),
    ]
