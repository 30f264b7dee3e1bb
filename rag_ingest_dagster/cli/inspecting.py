"""Commands that show where things stand."""

import sys
from typing import Annotated, Any

import typer

from rag_ingest_dagster.cli.output import AsJson, counted, exit_unless, print_json, print_table, say, warn
from rag_ingest_dagster.cli.session import AnyTeam, Team, opened, running
from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.errors import SetupError


def status(as_json: AsJson = False) -> None:
    """Show health and backlog."""
    from rag_ingest_dagster.pipeline import status as reports

    with opened() as services:
        report = reports.status(services)
        settings = services.settings
    if as_json:
        return print_json(report)
    documents = ", ".join(f"{count:,} {name}" for name, count in report["documents"].items() if count)
    external = {"nats": settings.nats_url, "milvus": settings.milvus_uri, "neo4j": settings.neo4j_uri}
    absent = {name: f"{reports.without_secrets(url)} cannot be used" for name, url in external.items() if url}
    rows = [
        (name, url or absent.get(name, "not running"))
        for name, url in report["endpoints"].items()
        if name != "neo4j" or settings.neo4j_uri
    ]
    rows += [("bucket", report["bucket"]), ("documents", documents or "none")]
    rows += [(name.replace("_", " "), f"{report[name]:,}") for name in ("pending", "chunks", "dead_letters", "expired")]
    print_table(None, rows)
    if report["generations"]:
        say()
        columns = ["name", "state", "model", "chunk_tokens", "chunks", "behind"]
        headings = ["Generation", "State", "Model", "Chunk size", "Chunks", "Behind"]
        print_table(headings, [[each[name] for name in columns] for each in report["generations"]])
    for notice in report["notices"]:
        say(f"Note: {notice}.")
    return None


def documents(
    team: Team,
    only: Annotated[Status | None, typer.Option("--status", case_sensitive=False, help="Only those with it.")] = None,
    as_json: AsJson = False,
) -> None:
    """List a team's documents with their status, newest first."""
    from rag_ingest_dagster.pipeline.listing import list_documents

    with opened() as services:
        views = list_documents(services, team, status=only)
    if as_json:
        print_json(views)
    elif not views:
        say("No documents.")
    else:
        print_table(
            ["Source id", "Kind", "Status", "Stage", "%", "Chunks", "Reason"],
            [
                [
                    *(view[name] for name in ("source_id", "kind", "status", "stage", "percent", "chunks")),
                    "; ".join(filter(None, [view["reason"], view["note"]])),
                ]
                for view in views
            ],
        )


def explain(
    name: Annotated[str, typer.Argument(metavar="ID", help="A source id, storage key or event id.")],
    team: AnyTeam = None,
    as_json: AsJson = False,
) -> None:
    """Say why something is or is not searchable."""
    from rag_ingest_dagster.pipeline import explain as reports

    with opened() as services:
        report = reports.explain(services, name, team)
    if as_json:
        print_json(report)
    else:
        for document in report["documents"]:
            _print_document(document)
        if report["events"]:
            _print_events(report["events"])
        if report["erased"]:
            say("It was erased.")
        elif not (report["documents"] or report["events"]):
            say("Nothing with this id is on record. It may still wait (see `status`), or be erased (--team tells).")
    exit_unless(report["documents"] or report["events"] or report["erased"])


def _print_document(document: dict[str, Any]) -> None:
    say(f"{document['kind']} {document['source_id']} of team {document['team_id']}: {document['verdict']}")
    milvus, graph, serving = document["stores"]["milvus"], document["stores"]["graph"], document["serving"]
    node = f"a node with {counted(graph['edges'], 'edge')}" if graph.get("node") else "no node"
    rows = [
        ("visibility", document["visibility"]),
        ("serving", f"event {serving['id']} of {serving['occurred_at']}" if serving else "nothing"),
        ("partition", document["partition"]),
        ("run", document["run_id"]),
        (
            "milvus",
            milvus.get("unreachable") or "; ".join([counted(milvus["chunks"], "chunk"), *milvus["differences"]]),
        ),
        ("graph", graph.get("unreachable") or "; ".join([node, *graph["differences"]])),
        ("note", document["note"]),
    ]
    print_table(None, [(f"  {name}", value) for name, value in rows if value])
    say()
    _print_events(document["events"])
    say()


def _print_events(events: list[dict[str, Any]]) -> None:
    columns = ["id", "event_id", "event_type", "occurred_at", "outcome", "reason"]
    print_table(
        ["Receipt", "Event id", "Type", "Time", "Outcome", "Reason"],
        [[each[name] for name in columns] for each in events],
    )


def dead_letters(
    retry: Annotated[bool, typer.Option("--retry", help="Try them again first, with today's code and limits.")] = False,
    show: Annotated[int | None, typer.Option(metavar="ID", help="Write this event's bytes, as they arrived.")] = None,
    as_json: AsJson = False,
) -> None:
    """List events that could not be understood, and Failed documents."""
    from rag_ingest_dagster.pipeline.listing import list_dead_letters, retry_dead_letters
    from rag_ingest_dagster.pipeline.raw import EventReader

    with opened() as services:
        if show is not None:
            if not (0 < show < 2**62 and services.ledger.journal.dead_among([show])):
                raise SetupError(f"there is no dead letter {show}")
            body = EventReader(services).event(show).raw.body
            print_json(
                {"id": str(show), "body": body.decode(errors="backslashreplace")}
            ) if as_json else sys.stdout.buffer.write(body + b"\n")
            return
        letters = list_dead_letters(services)
        if retry:
            with running(services) as runner, runner.working("retry") as lease:
                retry_dead_letters(services, lease)
            retried, letters = len(letters), list_dead_letters(services)
            warn(f"Retried {retried:,}; {len(letters):,} still fail.")
    if as_json:
        print_json(letters)
    elif letters:
        columns = ["id", "kind", "team_id", "event_id", "reason"]
        print_table(
            ["Id", "Kind", "Team", "Event id", "Reason"], [[each[name] for name in columns] for each in letters]
        )
    else:
        say("No dead letters.")
    exit_unless(not (retry and letters))
