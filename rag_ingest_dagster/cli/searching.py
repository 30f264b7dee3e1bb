"""Commands that read the indexes."""

import json
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rag_ingest_dagster.cli.feeding import finish
from rag_ingest_dagster.cli.output import AsJson, print_json, print_table, say, warn
from rag_ingest_dagster.cli.session import Team, opened, running
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import SetupError, TerminalError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.visibility import PUBLIC


class Mode(StrEnum):
    HYBRID = "hybrid"
    DENSE = "dense"
    KEYWORD = "keyword"


ModeOption = Annotated[Mode, typer.Option(case_sensitive=False, help="By meaning, by words, or by both.")]


def print_matches(matches: list[dict]) -> None:
    for rank, match in enumerate(matches, start=1):
        places = [match["title"], *(match["section"] or "").split(" > "), match["page"] and f"page {match['page']}"]
        place = " > ".join(dict.fromkeys(str(each) for each in places if each))
        say(f"{rank}. {match['source_ref']} ({match['source_type']}, {match['score']:.3f})  {place}".rstrip())
        say(f"   {' '.join(match['snippet'].split()) or '(no text is stored for a confidential chunk)'}")
    if not matches:
        say("No matches.")


def search(
    query: str,
    team: Team,
    top_k: Annotated[int, typer.Option(help="How many chunks at most.")] = 10,
    mode: ModeOption = Mode.HYBRID,
    visibility: Annotated[list[str] | None, typer.Option(help="Each one that may match. By default public.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Only chunks with one of these tags.")] = None,
    doc_type: Annotated[list[str] | None, typer.Option(help="Only these source types.")] = None,
    channel: Annotated[str | None, typer.Option(help="Only this channel.")] = None,
    project: Annotated[str | None, typer.Option(help="Only this project.")] = None,
    collection: Annotated[str | None, typer.Option(help="Only files of this collection.")] = None,
    expand: Annotated[bool, typer.Option("--expand", help="Add documents related in the graph.")] = False,
    as_json: AsJson = False,
) -> None:
    """Search a team's chunks."""
    from rag_ingest_dagster.pipeline import searching
    from rag_ingest_dagster.pipeline.listing import list_documents

    where = SearchFilter(
        team, tuple(visibility or [PUBLIC]), project, channel, tuple(doc_type or ()), tuple(tag or ()), collection
    )
    with opened() as services:
        found = searching.search(services, query, where, top_k=top_k, mode=mode.value, expand=expand)
        if not found and not list_documents(services, team, limit=1):
            warn(f"The team {team!r} has no documents.")
    matches = [match.to_json() for match in found]
    print_json({"matches": matches}) if as_json else print_matches(matches)


def export(
    team: Team,
    graph: Annotated[bool, typer.Option("--graph", help="The graph's edges.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print what Milvus, or the graph, really holds of a team."""
    from rag_ingest_dagster.pipeline.searching import export_chunks, export_edges

    with opened() as services:
        rows = (
            list(export_edges(services, team)) if graph else [each.to_json() for each in export_chunks(services, team)]
        )
    if as_json:
        print_json(rows)
    elif not rows:
        say("Nothing is stored for this team.")
    elif graph:
        print_table(["From", "Type", "To"], [(" ".join(row["from"]), row["type"], " ".join(row["to"])) for row in rows])
    else:
        print_table(
            ["Chunk", "Type", "Visibility", "Text"],
            [
                (row["source_ref"], row["source_type"], row["visibility"], " ".join(row["text"].split())[:100])
                for row in rows
            ],
        )


def eval_(
    folder: Annotated[Path, typer.Argument(help="corpus.jsonl, queries.jsonl and qrels/test.tsv.")],
    team: Team,
    mode: ModeOption = Mode.HYBRID,
    load: Annotated[bool, typer.Option("--load", help="Ingest the corpus as this team's docs first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Score search on a labelled set in BEIR's layout."""
    from rag_ingest_dagster.pipeline.batch import leased
    from rag_ingest_dagster.pipeline.capture import capture
    from rag_ingest_dagster.pipeline.searching import score
    from rag_ingest_dagster.retrieval.evaluation import load_beir

    labelled = load_beir(folder)
    with opened() as services:
        if load:
            payloads = ({"doc_id": name, "title": title, "text": text} for name, title, text in labelled.corpus())
            bodies = (json.dumps({"event_type": "doc.upsert", "team_id": team, "payload": each}) for each in payloads)
            with running(services) as runner, leased(services, "eval") as lease:
                raws = (RawEvent(body.encode(), "file", line, now()) for line, body in enumerate(bodies, start=1))
                captured = capture(services, raws, lease.id)
                if stopped := finish(runner, lease.id, captured):
                    raise stopped
            for letter in captured.dead_letters[:1]:
                raise TerminalError(f"document {letter.raw.position} of the corpus was refused: {letter.reason}")
        if not services.ledger.documents.has_team(team):
            raise SetupError(f"the team {team} has no documents; --load ingests the set's corpus")
        scores = score(services, labelled, SearchFilter(team), mode.value)
    if as_json:
        print_json(asdict(scores))
    else:
        say(f"nDCG@10 {scores.ndcg_at_10:.3f}, recall@10 {scores.recall_at_10:.3f}, on {scores.queries:,} queries")
