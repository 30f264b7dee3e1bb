import json
import math

import pytest

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.searching.evaluation import Scores, load_beir, score

QUERIES = {"1": "Коли збирати яблука і як їх зберігати взимку?", "q 2": "Де купити саджанці груші для нового саду?"}
QRELS = {"1": {"d1": 1, "d2": 0}, "q 2": {"d2": 2}}
CORPUS = [("d1", "Яблука", "Яблука збирають у вересні, а зберігають у льосі."), ("d2", "", "Саджанці є в розпліднику.")]
CLEAN_QRELS = "query-id\tcorpus-id\tscore\n1\td1\t1\n1\td2\t0\nq 2\td2\t2\n"


def write_set(folder, qrels=CLEAN_QRELS, encoding="utf-8", newline="\n", case=str):
    queries = [{"_id": 1, "text": QUERIES["1"]}, {"_id": "q 2", "text": QUERIES["q 2"]}, {"_id": "train", "text": "?"}]
    corpus = [{"_id": key, "text": text} | ({"title": title} if title else {}) for key, title, text in CORPUS]
    (folder / case("qrels")).mkdir()
    for name, text in {
        "queries.jsonl": "\n\n".join(json.dumps(record, ensure_ascii=False) for record in queries),
        "corpus.jsonl": "\n".join(json.dumps(record, ensure_ascii=False) for record in corpus),
        "qrels/test.tsv": qrels,
    }.items():
        (folder / case(name)).write_text(text, encoding=encoding, newline=newline)
    return folder


@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"encoding": "utf-8-sig", "newline": "\r\n"},
        {"encoding": "utf-16", "case": str.upper},
        {"encoding": "cp1251"},
        {"qrels": "1\td1\t1\n1\td2\t0\n\n\t\t\nq 2\td2\t2"},
        {"qrels": 'My labels;;\n\nQuery-ID;Corpus-ID;Score\n1;d1;1,0\n1;d2;0\n"q 2";d2;2\n'},
        {"qrels": "score,corpus-id,query-id\n1.0,d1,1\n0,d2,1\n2, d2, q 2\n"},
    ],
)
def test_a_set_reads_the_same_however_it_was_saved(tmp_path, saved):
    labelled = load_beir(write_set(tmp_path, **saved))
    assert (labelled.queries, labelled.qrels, list(labelled.corpus())) == (QUERIES, QRELS, CORPUS)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("queries.jsonl", None, "has no queries.jsonl"),
        ("corpus.jsonl", None, "has no corpus.jsonl"),
        ("qrels/test.tsv", None, "has no test.tsv"),
        ("queries.jsonl", '\n{"_id": ', "line 2: not a JSON object"),
        ("queries.jsonl", '{"_id": "1"}', 'needs "_id" and "text"'),
        ("queries.jsonl", '{"_id": "1", "text": " "}\n{"_id": "q 2", "text": "a"}', "'1' in queries.jsonl is empty"),
        ("corpus.jsonl", '{"_id": "1", "text": ""}\n{"_id": 1, "text": ""}', "used twice"),
        ("qrels/test.tsv", "", "has no row"),
        ("qrels/test.tsv", "1\td1\t0\n", "no document as relevant"),
        ("qrels/test.tsv", "1\td1\thigh\n1\td2\t1\n", "line 1: expected"),
        ("qrels/test.tsv", "1\td1\t1\n1\td2\n", "line 2: expected"),
        ("qrels/test.tsv", "9\td1\t1\n", "names the query '9'"),
    ],
)
def test_a_bad_set_names_the_cause(tmp_path, name, content, message):
    path = write_set(tmp_path) / name
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(SetupError, match=message):
        list(load_beir(tmp_path).corpus())


def test_a_missing_folder_shows_the_layout(tmp_path):
    with pytest.raises(SetupError, match=r"not a folder.*qrels/test\.tsv"):
        load_beir(tmp_path / "absent")


def test_documents_count_once_at_their_best_rank_and_a_silent_query_scores_zero():
    qrels = {"second": {"a\0b": 1}, "silent": {"a": 1}, "eleventh": {"10": 1}, "not asked": {"a": 1}}
    answers = {"second": ["a\0c"] * 12 + ["a\0b", "a\0c"], "silent": [], "eleventh": list(map(str, range(11)))}
    assert score(answers | {"unjudged": ["a"]}, qrels) == Scores(
        pytest.approx(1 / math.log2(3) / 3), pytest.approx(1 / 3), queries=3
    )


def test_an_empty_index_scores_zero_and_no_labels_is_an_error():
    assert score({"q": []}, {"q": {"d": 1}}) == Scores(0, 0, 1)
    with pytest.raises(SetupError, match="nothing to score"):
        score({"q": ["d"]}, {})


def test_graded_labels_score_as_in_trec_eval():
    grades = {"a": 3, "b": -1, "c": 0, "e": 2} | {f"d{number}": 1 for number in range(11)}
    found = score({"q": ["b", "d0", "x", "a", "c", "d1"]}, {"q": grades})
    assert found == Scores(pytest.approx(0.317676504317101), pytest.approx(3 / 13), 1)


def test_a_group_is_one_result_and_all_its_messages_count():
    scores = score({"q": [{"ask", "a", "b"}, {"a"}, {"c"}]}, {"q": {"a": 1, "b": 1, "c": 1}}, k=1)
    assert (scores.ndcg_at_10, scores.recall_at_10, scores.at_k.recall_at_k) == (1, 1, 2 / 3)
