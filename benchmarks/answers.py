"""What an agent's default search costs and finds, beside the last release; and how often a quoted answer is right.

Both releases serve the official MCP client. Tokens are the embedding model's, so only their ratio carries over.
"""

import json
import os
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import anyio
from mcp import Client, StdioServerParameters

from benchmarks import release
from benchmarks.bench import Bench
from benchmarks.homes import RAG_INGEST, REPOSITORY, Home, fresh_home
from benchmarks.tables import Figures, table, verdicts
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.searching.evaluation import load_beir
from rag_ingest_dagster.settings import load_settings

_MOST_COST, _MOST_LOSS = 0.5, 0.02


class _Set(NamedTuple):
    team_id: str
    events: list[bytes]
    answers: dict[str, set[str]]
    """By question. Empty where nothing answers it."""


def _read(folder: Path, bench: Bench) -> _Set:
    """Its first messages, and the questions that need no others."""
    labelled = load_beir(folder)
    events = [raw.body for raw in islice(labelled.as_events(folder.name), bench.sizes.team_messages // 2)]
    ids = {each.get("message_id") or each.get("doc_id") for each in (json.loads(body)["payload"] for body in events)}
    asked = [
        (text, {name for name, grade in labelled.qrels[key].items() if grade > 0})
        for key, text in (labelled.queries | labelled.unanswerable).items()
    ]
    return _Set(folder.name, events, dict(islice((each for each in asked if each[1] <= ids), bench.sizes.queries)))


async def _called(home: Home, team_id: str, calls: Sequence[tuple[str, dict[str, str]]]) -> list[str]:
    program, *arguments = [*RAG_INGEST, "mcp", "--team", team_id]
    async with Client(StdioServerParameters(command=program, args=arguments, env=os.environ | home.variables)) as agent:
        results: list[Any] = [await agent.call_tool(*each) for each in calls]
    if refused := [each.content[0].text for each in results if each.is_error]:
        raise RuntimeError(refused[0])
    return [each.content[0].text for each in results]


def _shown(result: str) -> set[str]:
    return set(re.findall(r'"source_id":"([^"]+)"', result))


def _figures(home: Home, asked: _Set, *, asks: bool) -> Figures:
    answerable = {text: ids for text, ids in asked.answers.items() if ids}
    calls = [("search", {"query": each}) for each in answerable]
    results = anyio.run(_called, home, asked.team_id, calls + [("ask", {"question": q}) for q in asked.answers] * asks)
    searches, answers = results[: len(calls)], list(zip(results[len(calls) :], asked.answers.values(), strict=False))
    return {
        "searches": searches,
        "evidence": fmean(
            len(_shown(text) & ids) / len(ids) for text, ids in zip(searches, answerable.values(), strict=True)
        ),
        "right": [bool(_shown(text) & ids) for text, ids in answers if ids],
        "declined": [not json.loads(text)["answered"] for text, ids in answers if ids],
        "rightly_declined": [not json.loads(text)["answered"] for text, ids in answers if not ids],
    }


def measure(bench: Bench) -> Figures:
    beside = bench.retrieval.parent.glob("talk/irc-dev") if bench.retrieval else ()
    sets = [_read(folder, bench) for folder in (REPOSITORY / "benchmarks" / "workspace", *beside)]
    (file := bench.scratch / "chat.jsonl").write_bytes(
        b"\n".join(body.strip() for each in sets for body in each.events)
    )
    figures: Figures = {each.team_id: {} for each in sets}
    count = load_embedder(load_settings()).tokenizer.count
    for name, variables in (("before", release.variables()), ("today", {})):
        with fresh_home(variables) as home:
            home.run("ingest", "--events", file)
            for each in sets:
                found = figures[each.team_id][name] = _figures(home, each, asks=name == "today")
                found["tokens"] = fmean(count(found.pop("searches")))
    return figures


def report(figures: Figures) -> str:
    judged, rows = [], []
    for name, each in figures.items():
        before, today = each["before"], each["today"]
        ratio = today["tokens"] / before["tokens"]
        cost = f"{ratio:.2f}× ({today['tokens']:,.0f} against {before['tokens']:,.0f})"
        shown = f"{today['evidence']:.2f} against {before['evidence']:.2f}"
        judged += [
            (
                f"Tokens of a default search in `{name}`, against {release.COMMIT}",
                cost,
                f"{_MOST_COST}×",
                ratio <= _MOST_COST,
            ),
            (
                "The share of the evidence in it",
                shown,
                "no worse",
                today["evidence"] >= before["evidence"] - _MOST_LOSS,
            ),
        ]
        rows.append(
            [name, *(f"{sum(today[key])} of {len(today[key])}" for key in ("right", "declined", "rightly_declined"))]
        )
    header = [
        "`ask` with no endpoint",
        "Quotes an answer",
        "Declines though there is one",
        "Declines where there is none",
    ]
    return f"{verdicts(*judged)}\n\n{table(header, rows)}"
