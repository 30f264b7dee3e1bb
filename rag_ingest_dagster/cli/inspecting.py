"""Commands that show where things stand."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from rag_ingest_dagster.cli.output import Cell, counted, exit_unless, print_json, print_rows, print_table, say, tabulate
from rag_ingest_dagster.cli.session import AnyTeam, Team, not_blank, opened
from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.health import State
from rag_ingest_dagster.domain.readers import Reader
from rag_ingest_dagster.health.channels import list_channels
from rag_ingest_dagster.health.disk import disk_finding
from rag_ingest_dagster.health.listing import list_documents
from rag_ingest_dagster.settings import load_settings


@contextmanager
def _blaming_a_full_disk() -> Iterator[None]:
    """SQLite cannot even open the ledger then, and its own message does not say why."""
    try:
        yield
    except (TransientError, OSError):
        if (disk := disk_finding(load_settings())).state == State.FAILED:
            raise TransientError(disk.sentence) from None
        raise


def status() -> None:
    """Show health and backlog."""
    from rag_ingest_dagster.cli.connections import print_connections
    from rag_ingest_dagster.health import status as reports

    with _blaming_a_full_disk(), opened() as services:
        report = reports.status(services)
        settings = services.settings
    print_json(report)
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
        columns = {"Generation": "name", "State": "condition", "Model": "model", "Chunk size": "chunk_tokens"}
        print_rows(report["generations"], columns | {"Chunks": "chunks", "Behind": "behind"})
    if report["connections"]:
        say()
        print_connections(report["connections"])
    say()
    _print_health(report)


def _print_health(report: dict[str, Any]) -> None:
    """Checks that are well take one line together. A remedy is given once, in the notes."""
    names = {state: [each["name"] for each in report["health"] if each["state"] == state] for state in State}
    rows = [(state.value, ", ".join(names[state])) for state in State if names[state]]
    for store in ("milvus", "graph"):
        if (proof := report["proof"][store])["sampled_at"]:
            reach = "{verified:,} of {documents:,} documents, at {sampled_at:.19}Z".format(**proof)
            rows.append((f"{store} {'compared' if proof['faults'] else 'verified'}", reach))
    print_table(None, rows)
    troubles = [each for each in report["health"] if each["state"] in (State.WARNING, State.FAILED)]
    sentences = ["; ".join(filter(None, [each["summary"], each["remedy"]])) for each in troubles]
    for notice in dict.fromkeys([*sentences, *report["notices"]]):
        say(f"Note: {notice}.")


def documents(
    team: Team,
    only: Annotated[Status | None, typer.Option("--status", case_sensitive=False, help="Only those with it.")] = None,
) -> None:
    """List a team's documents with their status, newest first."""
    with opened() as services:
        views = list_documents(services.ledger, team, status=only)
    columns: dict[str, Cell] = {"Source id": "source_id", "Kind": "kind", "Status": "status", "Stage": "stage"}
    columns |= {"%": "percent", "Chunks": "chunks"}
    columns["Reason"] = lambda view: "; ".join(filter(None, [view["reason"], view["note"]]))
    tabulate(views, columns, "No documents.")


def channels(
    team: Team,
    as_user: Annotated[str | None, typer.Option(help="Only those that this user may read.", callback=not_blank)] = None,
) -> None:
    """List a team's channels, and say which are private."""
    with opened() as services:
        ledger = services.ledger
        views = list_channels(ledger, team, ledger.reach(Reader(team, user_id=as_user)) if as_user else None)
    columns = {"Channel": "channel_id", "Name": "name", "Private": _yes_or_no("private")}
    columns |= {"Described": _yes_or_no("described"), "Members": "members", "Messages": "messages"}
    tabulate(views, columns, "No channels.")


def _yes_or_no(name: str) -> Cell:
    return lambda view: "yes" if view[name] else "no"


def explain(
    name: Annotated[str, typer.Argument(metavar="ID", help="A source id, storage key or event id.")],
    team: AnyTeam = None,
) -> None:
    """Say why something is or is not searchable."""
    from rag_ingest_dagster.health import explain as reports

    with opened() as services:
        report = reports.explain(services, name, team)
    print_json(report)
    for document in report["documents"]:
        _print_document(document)
    _print_events(report["events"])
    if report["erased"]:
        say("It was erased.")
    elif not (report["documents"] or report["events"]):
        say("Nothing with this id is on record. It may still wait (see `status`), or be erased (--team tells).")
    for note in report["connections"]:
        say(note)
    exit_unless(report["documents"] or report["events"] or report["erased"])


def _print_document(document: dict[str, Any]) -> None:
    say(f"{document['kind']} {document['source_id']} of team {document['team_id']}: {document['verdict']}")
    milvus, graph, serving = document["stores"]["milvus"], document["stores"]["graph"], document["serving"]
    node = f"a node with {counted(graph['edges'], 'edge')}" if graph.get("node") else "no node"
    held = milvus.get("unreachable") or "; ".join([counted(milvus["chunks"], "chunk"), *milvus["differences"]])
    rows = {
        "visibility": document["visibility"],
        "serving": f"event {serving['id']} of {serving['occurred_at']}" if serving else "nothing",
        "partition": document["partition"],
        "run": document["run_id"],
        "milvus": held,
        "graph": graph.get("unreachable") or "; ".join([node, *graph["differences"]]),
        "note": document["note"],
    }
    print_table(None, [(f"  {name}", value) for name, value in rows.items() if value])
    say()
    _print_events(document["events"])
    say()


def _print_events(events: list[dict[str, Any]]) -> None:
    columns = {"Receipt": "id", "Event id": "event_id", "Type": "event_type", "Time": "occurred_at"}
    print_rows(events, columns | {"Outcome": "outcome", "Reason": "reason"})


def doctor(
    round_trip: Annotated[
        bool,
        typer.Option("--round-trip", help="Also write, search, swap and delete in a scratch space on each service."),
    ] = False,
) -> None:
    """Try each part, the model and the system programs, and say how to mend what is wrong."""
    from rag_ingest_dagster.health.diagnosis import diagnose
    from rag_ingest_dagster.orchestration.instance import open_instance
    from rag_ingest_dagster.upkeep.round_trip import trips

    with opened() as services:
        findings = diagnose(
            services, lambda: open_instance(services.settings).dispose(), trips(services) if round_trip else None
        )
    passed = all(finding.state != "failed" for finding in findings)
    print_json({"passed": passed, "checks": [finding._asdict() for finding in findings]})
    print_table(["Check", "State", "Detail", "What to do"], findings)
    exit_unless(passed)
