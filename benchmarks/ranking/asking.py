"""Indexes the sets in a real installation, asks their questions through the product's own search, and scores them."""

import json
import math
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean

from benchmarks.ranking.sets import Question, Team
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.searching.guarded import search
from rag_ingest_dagster.searching.matches import Matches


def index(teams: Sequence[Team], home: Path) -> None:
    """What a kept home has already is a duplicate."""
    home.mkdir(parents=True, exist_ok=True)
    file = home / "sets.jsonl"
    with file.open("w") as lines:
        for team in teams:
            lines.writelines(json.dumps(event | {"team_id": team.name}) + "\n" for event in team.events)
    command = [sys.executable, "-m", "rag_ingest_dagster", "ingest", "--events", str(file)]
    subprocess.run(command, check=True, stdout=sys.stderr)


def ask(services: Services, team: Team, question: Question, **options: object) -> Matches:
    return search(services, question.text, SearchFilter(team.name), **question.options | options)  # type: ignore[arg-type]


def measures(question: Question, results: Sequence[Iterable[str]]) -> dict[str, float]:
    """Each of `results` has the source ids of one match."""
    if not question.answers:
        return {"unanswerable left empty": not results} if "min_relevance" in question.options else {}
    hits = [not question.answers.isdisjoint(each) for each in results[:10]]
    kind = question.kind.partition(",")[0]
    if kind == "meetings":
        return {"share in the stretch": sum(hits) / min(len(question.answers), 10), "any hit": any(hits)}
    if kind in ("reworded", "workspace", "reranked"):
        kept = {"any answer kept": any(hits)} if "min_relevance" in question.options else {}
        return {"answer in five": any(hits[:5])} | kept
    if kind.endswith("hops"):
        return {"all evidence": sum(hits[: 5 if kind == "two hops" else 8]) == len(question.answers)}
    if kind == "a message again":
        return {"first": any(hits[:1])}
    if len(question.answers) == 1 and not kind.startswith(("busy", "locomo")):
        return {"nDCG@10": sum(hit / math.log2(rank + 2) for rank, hit in enumerate(hits))}
    return {"recall@10": sum(hits) / len(question.answers)}


def means(scored: Iterable[tuple[Question, dict[str, float]]]) -> dict[tuple[str, str], tuple[float, int]]:
    """By kind and measure, with the number of questions."""
    values = defaultdict(list)
    for question, found in scored:
        for name, value in found.items():
            values[question.kind, name].append(value)
    return {key: (fmean(each), len(each)) for key, each in values.items()}


def source_ids(found: Matches) -> list[list[str]]:
    """Each document counts once, at its best rank."""
    first = {}
    for match in found:
        first.setdefault(match.source_id, [each.source_id for each in (match, *match.before, *match.after)])
    return list(first.values())
