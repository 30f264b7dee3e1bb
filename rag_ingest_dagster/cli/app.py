"""The commands, in the order that `--help` lists them. Each imports what it needs when it runs."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from rag_ingest_dagster.cli import (
    asking,
    doctor,
    erasing,
    feeding,
    inspecting,
    maintaining,
    running,
    searching,
    serving,
)
from rag_ingest_dagster.cli.connections import connect, connections, pull
from rag_ingest_dagster.cli.dead_letters import dead_letters
from rag_ingest_dagster.cli.importing import commands as import_commands
from rag_ingest_dagster.cli.mapping import app as mapping_commands
from rag_ingest_dagster.cli.output import guarded, say

app = typer.Typer(
    name="rag-ingest",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with local variables would show secrets and text.
    pretty_exceptions_enable=False,
)

_PANELS: dict[str, list[Callable[..., Any]]] = {
    "Run": [running.dev, running.stop, serving.serve, serving.mcp, serving.token, doctor.doctor],
    "Feed": [connect, connections, pull, feeding.publish, feeding.ingest, feeding.sync, feeding.scan],
    "Look": [
        inspecting.status,
        inspecting.documents,
        inspecting.channels,
        inspecting.explain,
        dead_letters,
        serving.access_log,
    ],
    "Search": [searching.search, asking.ask, asking.messages, asking.experts, searching.export, searching.eval_],
    "Maintain": [
        maintaining.audit,
        maintaining.read_skipped,
        maintaining.reindex,
        maintaining.promote,
        maintaining.rollback,
        maintaining.discard,
        erasing.erase,
        erasing.retention,
        maintaining.backup,
        maintaining.restore,
        maintaining.rebuild,
        maintaining.housekeeping,
    ],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(_command.__name__.strip("_").replace("_", "-"), rich_help_panel=_panel)(guarded(_command))
app.add_typer(import_commands, name="import", rich_help_panel="Feed")
app.add_typer(mapping_commands, name="mapping", rich_help_panel="Feed")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"rag-ingest {version('rag-ingest')}")
        raise typer.Exit


@app.callback()
def _before_any(
    context: typer.Context,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON value.")] = False,
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Keeps a Milvus index and a Neo4j graph true to chat messages, documents and uploaded files.

    Settings are RAG_* environment variables, also read from .env.
    """
    if as_json and context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"as_json": True}}
