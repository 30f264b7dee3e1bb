"""The commands, in the order that `--help` lists them. A command's module is imported only when it is asked for."""

from importlib.metadata import version
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from rag_ingest_dagster.cli.output import AS_JSON, command_name, group

# Each line has a panel of the help, a module, and its commands.
_COMMANDS = [
    ("Run", "development", ["dev"]),
    ("Run", "serving", ["stop", "serve", "mcp", "token"]),
    ("Run", "inspecting", ["doctor"]),
    ("Feed", "connections", ["connect", "connections", "pull"]),
    ("Feed", "feeding", ["publish", "ingest", "sync", "scan"]),
    ("Feed", "importing", ["import_"]),
    ("Feed", "mapping", ["mapping"]),
    ("Look", "inspecting", ["status", "documents", "channels", "explain"]),
    ("Look", "dead_letters", ["dead_letters"]),
    ("Look", "serving", ["access_log"]),
    ("Search", "searching", ["search"]),
    ("Search", "asking", ["ask", "messages", "experts"]),
    ("Search", "searching", ["export", "eval_"]),
    ("Maintain", "maintaining", ["audit", "read_skipped", "reindex", "promote", "rollback", "discard"]),
    ("Maintain", "erasing", ["erase", "retention"]),
    ("Maintain", "maintaining", ["backup", "restore", "rebuild", "housekeeping"]),
]
_PLACES = {
    command_name(name): (panel, f"{__package__}.{module}:{name}")
    for panel, module, names in _COMMANDS
    for name in names
}


class _Commands(TyperGroup):
    def __init__(self, **given: Any) -> None:
        # Their names are enough to list them, and to suggest one for a misspelt name.
        given["commands"] = dict.fromkeys(_PLACES)
        super().__init__(**given)

    def get_command(self, _: Any, name: str) -> Any:
        if name not in _PLACES:
            return None
        panel, place = _PLACES[name]
        found = resolve_name(place)
        # The standard output of `mcp` is its protocol's.
        program = found if isinstance(found, typer.Typer) else group(found, offers_json=name != "mcp")
        command: Any = typer.main.get_command(program)
        command.name, command.rich_help_panel = name, panel
        return command


app = typer.Typer(
    name="rag-ingest",
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    # A traceback with local variables would show secrets and text.
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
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
