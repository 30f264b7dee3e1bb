"""`rag-ingest doctor`."""

from typing import Annotated

import typer

from rag_ingest_dagster.cli.output import AsJson, exit_unless, print_json, print_table
from rag_ingest_dagster.cli.session import opened


def doctor(
    as_json: AsJson = False,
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
    if as_json:
        print_json({"passed": passed, "checks": [finding._asdict() for finding in findings]})
    else:
        print_table(["Check", "State", "Detail", "What to do"], findings)
    exit_unless(passed)
