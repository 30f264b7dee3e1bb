"""Retrieval quality on a labelled set in BEIR's layout."""

import csv
import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from rag_ingest_dagster.domain.errors import SetupError, TerminalError
from rag_ingest_dagster.domain.events import RawEvent, sent_once
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.searching.matches import Match
from rag_ingest_dagster.sources.event_files import read_event_file
from rag_ingest_dagster.text.extraction.readers.decoding import decode

Qrels = Mapping[str, Mapping[str, int]]
"""By query id, each judged document's relevance."""

CUTOFF = 10

_LAYOUT = "a labelled set is a folder with corpus.jsonl or events.jsonl, queries.jsonl and qrels/test.tsv"
_QRELS_SEPARATORS = "\t,; "


@dataclass(frozen=True)
class Scores:
    ndcg_at_10: float
    recall_at_10: float
    queries: int
    at_k: "ScoresAtK | None" = field(default=None, compare=False)
    missed: Sequence[str] = field(default=(), compare=False)
    """The queries with no relevant document among the first k."""

    def to_json(self) -> dict[str, Any]:
        at_k = {**vars(self.at_k), f"recall_at_{self.at_k.k}": self.at_k.recall_at_k} if self.at_k else {}
        return {name: value for name, value in vars(self).items() if name not in ("at_k", "missed")} | at_k


@dataclass(frozen=True)
class ScoresAtK:
    k: int
    recall_at_k: float
    answered_at_k: float
    """The share of the queries with some relevant document among the first k."""
    unanswerable: int = 0
    unanswerable_without_match: float | None = None


class Asked(NamedTuple):
    """How a query of a team's feedback is searched."""

    at: str
    visibilities: frozenset[str]
    """Those of its relevant documents."""


@dataclass(frozen=True)
class LabelledSet:
    folder: Path | None
    """None for a team's feedback."""
    queries: dict[str, str]
    """Only those that have a relevant document: BEIR keeps every split's queries in one file."""
    qrels: Qrels
    unanswerable: dict[str, str] = field(default_factory=dict)
    """Those that were judged, and have no relevant document."""
    asked: dict[str, Asked] = field(default_factory=dict)
    """By a query's text."""
    disliked: list[str] = field(default_factory=list)
    """The queries whose results had only thumbs down. They cannot be scored."""

    def as_asked(self, query: str, where: SearchFilter, options: Mapping[str, Any]) -> dict[str, Any]:
        """The `where` and the options of a search for one of its queries."""
        if not (asked := self.asked.get(query)):
            return {"where": where, **options}
        wider = replace(where, visibilities=tuple(sorted(asked.visibilities.union(where.visibilities))))
        return {"where": wider, **options, "asked_at": asked.at}

    def as_events(self, team_id: str) -> Iterator[RawEvent]:
        """The set's documents, as that team's whichever team its own events name."""
        if not self.folder:
            raise SetupError("feedback is about the documents that the team has, so there is nothing to load")
        if any(path.name.casefold() == "events.jsonl" for path in self.folder.iterdir()):
            bodies = (_for_team(raw.body, team_id) for raw in read_event_file(_find(self.folder, "events.jsonl")))
        else:
            payloads = ({"doc_id": name, "title": title, "text": text} for name, title, text in self.corpus())
            events = ({"event_type": "doc.upsert", "team_id": team_id, "payload": each} for each in payloads)
            bodies = (json.dumps(event).encode() for event in events)
        return (sent_once(body, "file", line) for line, body in enumerate(bodies, start=1))

    def corpus(self) -> Iterator[tuple[str, str, str]]:
        """Each document's id, title and text."""
        for record_id, record in _records(_find(self.folder, "corpus.jsonl")) if self.folder else ():
            yield record_id, str(record.get("title") or ""), record["text"]


def _for_team(body: bytes, team_id: str) -> bytes:
    try:
        event = json.loads(body)
        for place in (event, event.get("meta"), event.get("payload")):
            for name in ("team_id", "owner_team_id") if isinstance(place, dict) else ():
                place.pop(name, None)
    except (ValueError, AttributeError, RecursionError):
        # Capture says what is wrong with it.
        return body
    return json.dumps(event | {"team_id": team_id}).encode()


def load_beir(folder: Path | str, split: str = "test") -> LabelledSet:
    folder = Path(folder)
    queries = {query_id: record["text"] for query_id, record in _records(_find(folder, "queries.jsonl"))}
    qrels_file = _find(_find(folder, "qrels"), f"{split.casefold()}.tsv")
    qrels = _read_qrels(qrels_file)
    if unknown := sorted(qrels.keys() - queries.keys()):
        raise SetupError(f"{qrels_file} names the query {unknown[0]!r}, which queries.jsonl does not have")
    judged = {key: text for key, text in queries.items() if _relevant(qrels, key)}
    if not judged:
        raise SetupError(f"{qrels_file} marks no document as relevant")
    if empty := [query_id for query_id, text in judged.items() if not text.strip()]:
        raise SetupError(f"the query {empty[0]!r} in queries.jsonl is empty")
    unanswerable = {key: queries[key] for key in qrels if key not in judged and queries[key].strip()}
    return LabelledSet(folder, judged, qrels, unanswerable)


def evaluate_set(labelled: LabelledSet, run_query: Callable[[str], list[Match]], k: int = CUTOFF) -> Scores:
    """Also says how many of the queries that have no answer rightly get no match."""
    rankings = {key: list(map(_shown, run_query(text))) for key, text in labelled.queries.items()}
    missed = [
        labelled.queries[key]
        for key, ranking in rankings.items()
        if not any(islice(_grades(ranking, _relevant(labelled.qrels, key)), k))
    ]
    scores = replace(score(rankings, labelled.qrels, k), missed=missed)
    if not (silent := [not run_query(text) for text in labelled.unanswerable.values()]):
        return scores
    assert scores.at_k
    return replace(
        scores, at_k=replace(scores.at_k, unanswerable=len(silent), unanswerable_without_match=fmean(silent))
    )


def _shown(match: Match) -> set[str]:
    return {each.source_id for each in (*match.before, match, *match.after)}


def _grades(ranking: Iterable[str | set[str]], relevant: Mapping[str, int]) -> Iterator[list[int]]:
    """For each result that shows a new document, the grades of the relevant ones among those, best first."""
    seen: set[str] = set()
    for result in ranking:
        if new := ({result} if isinstance(result, str) else result) - seen:
            seen |= new
            yield sorted((relevant[each] for each in new if each in relevant), reverse=True)


def score(rankings: Mapping[str, Iterable[str | set[str]]], qrels: Qrels, k: int = CUTOFF) -> Scores:
    """trec_eval's `ndcg_cut` and `recall`, for each query's document ids, best first. A set of ids is one result.

    Each document counts once, at its best rank. A query that finds nothing scores zero.
    """
    ndcgs, recalls, recalls_at_k = [], [], []
    for query_id, ranking in rankings.items():
        if relevant := _relevant(qrels, query_id):
            found = list(_grades(ranking, relevant))
            # What came along with a better one needs no place of its own in the ideal order.
            ideal = Counter(relevant.values()) - Counter(grade for each in found[:CUTOFF] for grade in each[1:])
            gains = [max(each, default=0) for each in found[:CUTOFF]]
            ndcgs.append(_discounted(gains) / _discounted(sorted(ideal.elements(), reverse=True)[:CUTOFF]))
            recalls.append(sum(map(len, found[:CUTOFF])) / len(relevant))
            recalls_at_k.append(sum(map(len, found[:k])) / len(relevant))
    if not ndcgs:
        raise SetupError("no query has a relevant document, so there is nothing to score")
    return Scores(
        fmean(ndcgs), fmean(recalls), len(ndcgs), ScoresAtK(k, fmean(recalls_at_k), fmean(map(bool, recalls_at_k)))
    )


def _discounted(grades: Iterable[int]) -> float:
    return sum(grade / math.log2(rank + 1) for rank, grade in enumerate(grades, 1))


def _relevant(qrels: Qrels, query_id: str) -> dict[str, int]:
    return {document: grade for document, grade in qrels.get(query_id, {}).items() if grade > 0}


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
