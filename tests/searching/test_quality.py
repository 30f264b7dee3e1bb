"""Floors a little under today's quality on our own samples, with the real model, so that no weight drifts unseen."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from rag_ingest_dagster.answering.ask import Answering
from rag_ingest_dagster.answering.shapes import Question
from rag_ingest_dagster.domain.readers import Reader
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.searching.asker import Asker
from rag_ingest_dagster.searching.evaluation import load_beir
from rag_ingest_dagster.searching.guarded import score, search
from rag_ingest_dagster.searching.search import NOTHING_FITS
from rag_ingest_dagster.settings import Settings
from tests.support.home import Home

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(scope="module")
def samples(tmp_path_factory, milvus_uri):
    model = Settings.model_fields["embed_model"].default
    with closing(Home(tmp_path_factory.mktemp("samples"), milvus_uri, embed_model=model)) as home:
        for name in ("workspace", "hops"):
            home.ingest(*(json.loads(raw.body) for raw in load_beir(BENCHMARKS / name).as_events(name)))
        yield home


def scores(home, name, **options):
    return score(home.services, load_beir(BENCHMARKS / name, "dev"), SearchFilter(name), "hybrid", k=5, **options)


def test_the_workspace_is_answered(samples):
    found = scores(samples, "workspace")
    assert found.at_k.answered_at_k >= 0.94 and found.ndcg_at_10 >= 0.63, found


def test_two_hops_are_followed(samples):
    assert scores(samples, "hops", expand=True).at_k.recall_at_k >= 0.88


def test_most_questions_without_an_answer_are_told_so_and_few_others(samples):
    labelled = load_beir(BENCHMARKS / "workspace", "dev")

    def told(queries):
        pages = [search(samples.services, text, SearchFilter("workspace")) for text in queries.values()]
        return sum(NOTHING_FITS in page.warnings for page in pages) / len(pages)

    assert told(labelled.queries) <= 0.1 and told(labelled.unanswerable) >= 0.5


def quoted(home, question):
    answer = Answering(Asker(home.services, Reader("workspace", ("public",))), Question(question=question)).answer()
    return [each.source_id for cited in answer.citations for each in (cited, *cited.before, *cited.after)]


@pytest.mark.parametrize(
    ("question", "in_order"),
    [
        ("¿cuál es el código de la puerta lateral?", ["o4"]),
        ("does the company pay for English lessons?", ["f22"]),
        # Each of these two was decided, and later changed.
        ("what day is salary paid?", ["f19", "f1"]),
        ("how much is a box of six bottles?", ["v19", "v1"]),
    ],
)
def test_a_question_is_answered_from_another_language(samples, question, in_order):
    assert [each for each in quoted(samples, question) if each in in_order] == in_order


@pytest.mark.slow
def test_quotes_hold_most_answers_and_are_seldom_given_where_there_is_none(samples):
    labelled = load_beir(BENCHMARKS / "workspace", "dev")
    missed = [
        text for key, text in labelled.queries.items() if labelled.qrels[key].keys().isdisjoint(quoted(samples, text))
    ]
    made_up = [text for text in labelled.unanswerable.values() if quoted(samples, text)]
    assert len(missed) <= 4 and len(made_up) <= 2, (missed, made_up)
