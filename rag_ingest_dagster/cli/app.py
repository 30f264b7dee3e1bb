"""The commands, in the order that `--help` lists them. Each imports what it needs when it runs."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from rag_ingest_dagster.cli import (
    asking,
    erasing,
    feeding,
    importing,
    inspecting,
    maintaining,
    mapping,
    searching,
    serving,
)
from rag_ingest_dagster.cli.connections import connect, connections, pull
from rag_ingest_dagster.cli.dead_letters import dead_letters
from rag_ingest_dagster.cli.output import AS_JSON, guarded

app = typer.Typer(
    name="rag-ingest",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with local variables would show secrets and text.
    pretty_exceptions_enable=False,
)

_PANELS: dict[str, list[Callable[..., Any]]] = {
    "Run": [serving.dev, serving.stop, serving.serve, serving.mcp, serving.token, inspecting.doctor],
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


def _add(group: typer.Typer, commands: list[Callable[..., Any]], panel: str | None = None) -> typer.Typer:
    for command in commands:
        name = command.__name__.strip("_").replace("_", "-")
        # The standard output of `mcp` is its protocol's.
        group.command(name, rich_help_panel=panel)(guarded(command, offers_json=name != "mcp"))
    return group


for _panel, _commands in _PANELS.items():
    _add(app, _commands, _panel)
_import = _add(typer.Typer(help=importing.ABOUT), [importing.slack, importing.telegram])
_mapping = _add(typer.Typer(help=mapping.ABOUT), [mapping.try_, mapping.apply, mapping.show, mapping.remove])
app.add_typer(_import, name="import", rich_help_panel="Feed", no_args_is_help=True)
app.add_typer(_mapping, name="mapping", rich_help_panel="Feed", no_args_is_help=True)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"rag-ingest {version('rag-ingest')}")
        raise typer.Exit


@app.callback()
def _before_any(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON value.")] = False,
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Keeps a Milvus index and a Neo4j graph true to chat messages, documents and uploaded files.

    Settings are RAG_* environment variables, also read from .env.
    """
    AS_JSON.set(as_json)
