"""How commands print, and how they end."""

import functools
import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any

import typer

from rag_ingest_dagster.domain.errors import IngestError, SetupError

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]

Row = dict[str, Any]
Cell = str | Callable[[Row], object]
"""The name of a row's field, or what to make of the row."""

# A terminal would act on these, and they come with users' text.
_CONTROLS = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff]")


def pass_json_on(context: typer.Context) -> None:
    """The callback of a group of commands, so that `rag-ingest --json GROUP COMMAND` reaches the command."""
    if context.default_map and context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: context.default_map}


def plain(value: object) -> str:
    text = "" if value is None else str(value)
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(text: str = "") -> None:
    print(plain(text), flush=True)


def warn(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace") + b"\n")
    sys.stdout.buffer.flush()


def print_table(headings: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    cells = [[Text(plain(cell)) for cell in row] for row in rows]
    columns = [Column(name, overflow="fold") for name in headings or [""] * len(cells[0])]
    table = Table(*columns, box=None, show_header=bool(headings), pad_edge=False)
    for row in cells:
        table.add_row(*row)
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def tell(as_json: bool, value: object, sentence: str) -> None:
    """Prints the value for a program, or else the sentence for a person."""
    print_json(value) if as_json else say(sentence)


def tabulate(as_json: bool, rows: Sequence[Row], columns: Mapping[str, Cell], if_none: str) -> None:
    """Prints the rows as JSON, or else as a table with these headings."""
    if as_json or not rows:
        tell(as_json, rows, if_none)
    else:
        cells = ([row[cell] if isinstance(cell, str) else cell(row) for cell in columns.values()] for row in rows)
        print_table(list(columns), cells)


def to_the_second(name: str) -> Cell:
    return lambda row: (row[name] or "")[:19]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def exit_unless(passed: object) -> None:
    if not passed:
        raise typer.Exit(1)


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Shows our own errors as one line. Exit 2 is for usage and settings, 1 for all else."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        try:
            for name, value in options.items():
                if isinstance(value, str) and re.search("[\0\ud800-\udfff]", value):
                    raise SetupError(f"{name} is not valid text")
            command(**options)
        except IngestError as error:
            warn(f"rag-ingest: {error}")
            if options.get("as_json"):
                print_json({"error": str(error)})
            raise typer.Exit(2 if isinstance(error, SetupError) else 1) from None

    return run
