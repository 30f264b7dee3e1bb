"""Commands that read the indexes."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from rag_ingest_dagster.capture.segments import capture
from rag_ingest_dagster.cli.output import Cell, print_json, say, tabulate, warn
from rag_ingest_dagster.cli.session import AsUser, Team, running, with_index
from rag_ingest_dagster.domain.errors import SetupError, TerminalError
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.health.listing import list_documents
from rag_ingest_dagster.searching import guarded
from rag_ingest_dagster.searching.evaluation import CUTOFF
from rag_ingest_dagster.searching.feedback import labelled_set
from rag_ingest_dagster.searching.guarded import export_chunks, export_edges, score
from rag_ingest_dagster.searching.requests import OPTIONS, Filters, read_filters


class Mode(StrEnum):
    HYBRID = "hybrid"
    DENSE = "dense"
    KEYWORD = "keyword"


ModeOption = Annotated[Mode, typer.Option(case_sensitive=False, help="By meaning, by words, or by both.")]
Since = Annotated[str | None, typer.Option(help="Sent at or after this date or time, in ISO 8601.")]
Until = Annotated[str | None, typer.Option(help="Sent at or before this time, or by the end of this date.")]
Rerank = Annotated[bool, typer.Option("--rerank", help="Have a cross-encoder order the best candidates.")]
MinRelevance = Annotated[float | None, typer.Option(help="Leave out less relevant matches, 0 to 1. It reranks.")]
RecencyDays = Annotated[float | None, typer.Option(help="Favour newer matches, with this half-life.")]
Expand = Annotated[bool, typer.Option("--expand", help="Also follow names, links and replies from the best hits.")]
Group = Annotated[bool, typer.Option("--group", help="One match for each conversation, with the rest of it.")]
AskedAt = Annotated[str | None, typer.Option(help='The time and offset from which "yesterday" counts. By default now.')]
Visibilities = Annotated[list[str] | None, typer.Option(help="Each one that may match. By default public.")]
ExcludeSystem = Annotated[bool, typer.Option("--exclude-system", help="Leave out messages from the system.")]
Repeated = list[str] | None

_LISTED_QUESTIONS = 20

_EDGE_COLUMNS: dict[str, Cell] = {"From": lambda row: " ".join(row["from"]), "Type": "type"}
_EDGE_COLUMNS["To"] = lambda row: " ".join(row["to"])
_CHUNK_COLUMNS: dict[str, Cell] = {"Chunk": "source_ref", "Type": "source_type", "Visibility": "visibility"}
_CHUNK_COLUMNS["Text"] = lambda row: " ".join(row["text"].split())[:100]


def _only(what: str, *names: str) -> Any:
    return typer.Option(*names, help=f"Only {what}.", rich_help_panel="Filters, each of which may be repeated")


def _words(match: dict) -> str:
    return " ".join(match["snippet"].split()) or "(no text is stored for a confidential chunk)"


def _place(match: dict) -> str:
    if match["kind"] == "message":
        time = (match["sent_at"] or match["created_at"])[:16].replace("T", " ")
        channel = match["channel_id"] and f"#{match['channel_name'] or match['channel_id']}"
        return ", ".join(filter(None, [match["author_name"] or match["user_id"], channel, time]))
    places = [match["title"], *(match["section"] or "").split(" > "), match["page"] and f"page {match['page']}"]
    return " > ".join(dict.fromkeys(str(each) for each in places if each))


def print_matches(matches: list[dict], offset: int = 0) -> None:
    for rank, match in enumerate(matches, start=offset + 1):
        relevance = "" if match["relevance"] is None else f", relevance {match['relevance']:.2f}"
        figures = f"{match['source_type']}, {match['score']:.3f}{relevance}"
        say(f"{rank}. {match['source_ref']} ({figures})  {_place(match)}".rstrip())
        if match["path"]:
            say(
                "   from "
                + ", then ".join("{source_id} by the {way} {through}".format(**step) for step in match["path"])
            )
        for each in (*match["before"], match, *match["after"]):
            author = f"{each['author_name']}: " if each["author_name"] and each["kind"] == "message" else ""
            say(f"   {_words(each)}" if each is match else f"   | {author}{_words(each)}")
        if features := {
            name: each["contribution"] for name, each in (match["features"] or {}).items() if each["value"]
        }:
            say("   " + ", ".join(f"{name} {contribution:+.2f}" for name, contribution in features.items()))
    if not matches:
        say("No matches.")


def _metadata(pairs: Sequence[str]) -> dict[str, list[object]]:
    """A shell has no types, so `row=4` matches the number and the string."""
    wanted: dict[str, list[object]] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise SetupError("--metadata must be written KEY=VALUE")
        wanted.setdefault(key, []).append(value)
        with suppress(ValueError, RecursionError):
            if isinstance(typed := json.loads(value), int | float):
                wanted[key].append(typed)
    return wanted


def _asked(call: typer.Context) -> tuple[SearchFilter, dict[str, Any]]:
    """The filters and the options among a command's parameters, which are named as the API's are."""
    given = call.params | {"metadata": _metadata(call.params.get("metadata") or ())}
    filters = {name: given[name] for name in Filters.model_fields if given.get(name) not in (None, (), [])}
    return read_filters(call.params["team"], filters), {name: given[name] for name in OPTIONS if name in given}


def search(
    call: typer.Context,
    query: str,
    team: Team,
    top_k: Annotated[int, typer.Option(help="How many chunks at most.")] = 10,
    offset: Annotated[int, typer.Option(help="How many matches to pass over.")] = 0,
    mode: ModeOption = Mode.HYBRID,
    context: Annotated[int, typer.Option(help="Show this many neighbours on each side of a match.")] = 0,
    rerank: Rerank = False,
    min_relevance: MinRelevance = None,
    recency_days: RecencyDays = None,
    expand: Expand = False,
    group: Group = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show what each score is made of.")] = False,
    asked_at: AskedAt = None,
    visibility: Visibilities = None,
    as_user: AsUser = None,
    since: Since = None,
    until: Until = None,
    exclude_system: ExcludeSystem = False,
    tags: Annotated[Repeated, _only("chunks with one of these tags", "--tag")] = None,
    all_tags: Annotated[Repeated, _only("chunks with every one of these tags")] = None,
    doc_type: Annotated[Repeated, _only("these source types")] = None,
    kind: Annotated[Repeated, _only("message, doc or media")] = None,
    channel_id: Annotated[Repeated, _only("the channel with this id or name", "--channel", "--channel-id")] = None,
    project_id: Annotated[Repeated, _only("this project", "--project", "--project-id")] = None,
    thread_id: Annotated[Repeated, _only("this thread", "--thread", "--thread-id")] = None,
    user_id: Annotated[Repeated, _only("what the user with this id or name wrote", "--user", "--user-id")] = None,
    source_id: Annotated[Repeated, _only("this document")] = None,
    metadata: Annotated[Repeated, _only("where the metadata has KEY=VALUE")] = None,
    collection: Annotated[Repeated, _only("files of this collection")] = None,
    owner_type: Annotated[Repeated, _only("files with an owner of this type")] = None,
    owner_id: Annotated[Repeated, _only("files of this owner")] = None,
) -> None:
    """Search a team's chunks."""
    where, options = _asked(call)
    with with_index() as services:
        found = guarded.search(services, query, where, **options)
        if not found and not list_documents(services.ledger, team, limit=1):
            warn(f"The team {team!r} has no documents.")
    for warning in found.warnings:
        warn(warning)
    print_json(page := found.to_json())
    print_matches(page["matches"], offset)


def export(team: Team, graph: Annotated[bool, typer.Option("--graph", help="The graph's edges.")] = False) -> None:
    """Print what Milvus, or the graph, holds of a team, but for what is taken away."""
    with with_index() as services:
        rows = (
            list(export_edges(services.ledger, services.graph, team))
            if graph
            else [each.to_json() for each in export_chunks(services.ledger, services.vectors, team)]
        )
    tabulate(rows, _EDGE_COLUMNS if graph else _CHUNK_COLUMNS, "Nothing is stored for this team.")


def eval_(
    call: typer.Context,
    folder: Annotated[Path, typer.Argument(help="A folder in BEIR's layout, or `feedback` for the team's thumbs.")],
    team: Team,
    load: Annotated[bool, typer.Option("--load", help="Ingest the set's documents as this team's first.")] = False,
    k: Annotated[int | None, typer.Option("--k", "-k", "--top-k", min=1, help="Also give recall at this rank.")] = None,
    split: Annotated[str, typer.Option(help="Which file in qrels/ holds the labels.")] = "test",
    mode: ModeOption = Mode.HYBRID,
    rerank: Rerank = False,
    min_relevance: MinRelevance = None,
    recency_days: RecencyDays = None,
    expand: Expand = False,
    group: Group = False,
    asked_at: AskedAt = None,
    visibility: Visibilities = None,
    exclude_system: ExcludeSystem = False,
) -> None:
    """Score search on a labelled set, and list the questions that it misses."""
    from rag_ingest_dagster.cli.feeding import finish

    where, options = _asked(call)
    with with_index() as services:
        labelled = labelled_set(services.ledger, services.lake, folder, team, split)
        if k and k > services.settings.max_top_k:
            raise SetupError(f"--k must be at most {services.settings.max_top_k} (RAG_MAX_TOP_K)")
        if load:
            with running(services) as worker, leased(services.ledger, services.settings, "eval") as lease:
                captured = capture(services, labelled.as_events(team), lease.id)
                if stopped := finish(worker, lease, captured):
                    raise stopped
            for letter in captured.dead_letters[:1]:
                raise TerminalError(f"document {letter.raw.position} of the corpus was refused: {letter.reason}")
        if not services.ledger.documents.has_team(team):
            raise SetupError(f"the team {team} has no documents; --load ingests the set's corpus")
        scores = score(services, labelled, where, k=k or CUTOFF, **options)
    at_k = scores.at_k if k or labelled.unanswerable else None
    lists = {name: some for name, some in {"missed": scores.missed, "disliked": labelled.disliked}.items() if some}
    print_json(replace(scores, at_k=at_k).to_json() | lists)
    say(f"nDCG@10 {scores.ndcg_at_10:.3f}, recall@10 {scores.recall_at_10:.3f}, on {scores.queries:,} queries")
    if at_k:
        say(f"recall@{at_k.k} {at_k.recall_at_k:.3f}; {at_k.answered_at_k:.1%} have an answer in the first {at_k.k}")
    if at_k and at_k.unanswerable:
        say(f"{at_k.unanswerable_without_match:.1%} of the {at_k.unanswerable:,} queries with no answer get no match")
    headings = {"missed": f"No answer in the first {k or CUTOFF}", "disliked": "Not scored, with only thumbs down"}
    for name, questions in lists.items():
        say(f"{headings[name]}:")
        for each in questions[:_LISTED_QUESTIONS]:
            say(f"  {each}")
        if questions[_LISTED_QUESTIONS:]:
            say(f"  and {len(questions) - _LISTED_QUESTIONS:,} more, which --json lists")
