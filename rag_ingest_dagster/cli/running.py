"""Commands that start and stop the processes of a home."""

from typing import Annotated

import typer

from rag_ingest_dagster.cli.output import AsJson, tell
from rag_ingest_dagster.cli.session import opened


def dev(
    sample: Annotated[bool, typer.Option("--sample", help="Publish a small sample, and search it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run NATS, Dagster with its sensors, and the API, until Ctrl-C."""
    from rag_ingest_dagster.cli.development import develop

    with opened() as services:
        develop(services, sample=sample, as_json=as_json)


def stop(as_json: AsJson = False) -> None:
    """Stop this home's servers, and `dev` if it is running."""
    from rag_ingest_dagster.local.supervisor import stop_everything
    from rag_ingest_dagster.settings import load_settings

    stopped = stop_everything(load_settings())
    tell(as_json, {"stopped": stopped}, f"Stopped {', '.join(stopped)}." if stopped else "Nothing was running.")
