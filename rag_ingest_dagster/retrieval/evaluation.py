"""Retrieval quality on a labelled set in BEIR's layout."""

import csv
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rag_ingest_dagster.domain.errors import SetupError, TerminalError
from rag_ingest_dagster.retrieval.matches import Match
from rag_ingest_dagster.text.extraction.readers.decoding import decode

Qrels = Mapping[str, Mapping[str, int]]
"""By query id, each judged document's relevance."""

CUTOFF = 10

_LAYOUT = "a labelled set is a folder with corpus.jsonl, queries.jsonl and qrels/test.tsv"
_QRELS_SEPARATORS = "\t,; "


@dataclass(frozen=True)
class Scores:
    ndcg_at_10: float
    recall_at_10: float
    queries: int


@dataclass(frozen=True)
class LabelledSet:
    folder: Path
    queries: dict[str, str]
    """Only those that have a relevant document: BEIR keeps every split's queries in one file."""
    qrels: Qrels

    def corpus(self) -> Iterator[tuple[str, str, str]]:
        """Each document's id, title and text."""
        for record_id, record in _records(_find(self.folder, "corpus.jsonl")):
            yield record_id, str(record.get("title") or ""), record["text"]


def load_beir(folder: Path | str) -> LabelledSet:
    folder = Path(folder)
    queries = {query_id: record["text"] for query_id, record in _records(_find(folder, "queries.jsonl"))}
    qrels_file = _find(_find(folder, "qrels"), "test.tsv")
    qrels = _read_qrels(qrels_file)
    if unknown := sorted(qrels.keys() - queries.keys()):
        raise SetupError(f"{qrels_file} names the query {unknown[0]!r}, which queries.jsonl does not have")
    judged = _judged(queries, qrels)
    if not judged:
        raise SetupError(f"{qrels_file} marks no document as relevant")
    if empty := [query_id for query_id, text in judged.items() if not text.strip()]:
        raise SetupError(f"the query {empty[0]!r} in queries.jsonl is empty")
    return LabelledSet(folder, judged, qrels)


def evaluate(queries: Mapping[str, str], qrels: Qrels, run_query: Callable[[str], list[Match]]) -> Scores:
    """Each document counts once, at its best rank. A query that finds nothing scores zero."""
    import ir_measures

    judged = _judged(queries, qrels)
    if not judged:
        raise SetupError("no query has a relevant document, so there is nothing to score")
    run = {}
    for query_id, text in judged.items():
        documents = list(dict.fromkeys(match.source_id for match in run_query(text)))[:CUTOFF]
        # Ranks stand in for scores, since the library would break ties by id and not as the search did.
        run[query_id] = {_safe(document): float(-rank) for rank, document in enumerate(documents)}
    labels = {query_id: {_safe(key): grade for key, grade in qrels[query_id].items()} for query_id in judged}
    ndcg, recall = ir_measures.nDCG @ CUTOFF, ir_measures.R @ CUTOFF
    means = ir_measures.calc_aggregate([ndcg, recall], labels, run)
    return Scores(float(means[ndcg]), float(means[recall]), len(judged))


def _safe(source_id: str) -> str:
    """The library hands ids to C, which ends a string at its first NUL."""
    return json.dumps(source_id)


def _judged(queries: Mapping[str, str], qrels: Qrels) -> dict[str, str]:
    return {key: text for key, text in queries.items() if any(grade > 0 for grade in qrels.get(key, {}).values())}


def _find(folder: Path, name: str) -> Path:
    if not folder.is_dir():
        raise SetupError(f"{folder} is not a folder; {_LAYOUT}")
    for path in sorted(folder.iterdir(), reverse=True):
        if path.name.casefold() == name:
            return path
    raise SetupError(f"{folder} has no {name}; {_LAYOUT}")


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        text = decode(path.read_bytes())
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}") from None
    except TerminalError as error:
        raise SetupError(f"{path}: {error}") from None
    # Not `splitlines`, which also cuts at characters that JSON allows inside a string.
    lines = text.split("\n")
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip(_QRELS_SEPARATORS))


def _records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    seen = set()
    for number, line in _lines(path):
        try:
            record = {key.casefold(): value for key, value in json.loads(line).items()}
        except (ValueError, AttributeError, RecursionError):
            raise SetupError(f"{path}, line {number}: not a JSON object") from None
        record_id = record.get("_id", record.get("id"))
        if not isinstance(record_id, str | int) or not isinstance(record.get("text"), str):
            raise SetupError(f'{path}, line {number}: needs "_id" and "text"')
        if str(record_id) in seen:
            raise SetupError(f"{path}, line {number}: the id {record_id!r} is used twice")
        seen.add(str(record_id))
        yield str(record_id), record


def _read_qrels(path: Path) -> dict[str, dict[str, int]]:
    qrels: dict[str, dict[str, int]] = {}
    order = (0, 1, 2)
    for number, line in _lines(path):
        cells = _cells(line)
        if not qrels and (header := _column_order(cells)):
            order = header
        elif len(cells) == len(order) and (grade := _grade(cells[order[2]])) is not None:
            qrels.setdefault(cells[order[0]], {})[cells[order[1]]] = grade
        # What stands above the first label is a title, unless it has a label's shape.
        elif qrels or (len(cells) == len(order) and "\t" in line):
            raise SetupError(f"{path}, line {number}: expected query-id, corpus-id and a whole-number score")
    if not qrels:
        raise SetupError(f"{path} has no row of query-id, corpus-id and a whole-number score")
    return qrels


def _cells(line: str) -> list[str]:
    for separator in _QRELS_SEPARATORS:
        cells = next(csv.reader([line.strip(_QRELS_SEPARATORS)], delimiter=separator, skipinitialspace=True))
        if len(cells) == 3:
            return [cell.strip() for cell in cells]
    return []


def _column_order(cells: list[str]) -> tuple[int, int, int] | None:
    names = [cell.casefold() for cell in cells]
    query, document, score = (
        next((place for place, name in enumerate(names) if name.startswith(starts)), -1)
        for starts in (("query", "qid"), ("corpus", "doc"), ("score", "rel", "label"))
    )
    return None if -1 in (query, document, score) else (query, document, score)


def _grade(cell: str) -> int | None:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return None
    return int(value) if value.is_integer() else None
