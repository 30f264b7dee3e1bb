"""How commands print, and how they end.

A command gives its answer in both forms. With `--json` only the value is printed, and without it only the text.
"""

import functools
import inspect
import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Annotated, Any

import typer

from rag_ingest_dagster.domain.errors import IngestError, SetupError

AS_JSON = ContextVar("as_json", default=False)
_AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]

Row = dict[str, Any]
Cell = str | Callable[[Row], object]
"""The name of a row's field, or what to make of the row."""

# A terminal would act on these, and they come with users' text.
_CONTROLS = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(value: object) -> str:
    text = "" if value is None else str(value)
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(text: str = "") -> None:
    if not AS_JSON.get():
        print(plain(text), flush=True)


def warn(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def remark(*texts: str) -> None:
    """Warns of what the JSON value has in itself."""
    for text in () if AS_JSON.get() else texts:
        warn(text)


def print_json(value: object) -> None:
    if AS_JSON.get():
        print_bytes(json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace"))


def print_bytes(line: bytes) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()


def print_table(headings: Sequence[str] | None, rows: Iterable[Iterable[object]]) -> None:
    if AS_JSON.get() or not (rows := list(rows)):
        return
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    cells = [[Text(plain(cell)) for cell in row] for row in rows]
    columns = [Column(name, overflow="fold") for name in headings or [""] * len(cells[0])]
    table = Table(*columns, box=None, show_header=bool(headings), pad_edge=False)
    for row in cells:
        table.add_row(*row)
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def tell(value: object, *lines: str) -> None:
    """The value is for a program, and the lines for a person."""
    print_json(value)
    for line in lines:
        say(line)


def print_rows(rows: Sequence[Row], columns: Mapping[str, Cell]) -> None:
    cells = ([row[cell] if isinstance(cell, str) else cell(row) for cell in columns.values()] for row in rows)
    print_table(list(columns), cells)


def tabulate(rows: Sequence[Row], columns: Mapping[str, Cell], if_none: str) -> None:
    """For a command whose whole answer is these rows."""
    print_json(rows)
    print_rows(rows, columns) if rows else say(if_none)


def to_the_second(name: str) -> Cell:
    return lambda row: (row[name] or "")[:19]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def exit_unless(passed: object) -> None:
    if not passed:
        raise typer.Exit(1)


def guarded(command: Callable[..., None], *, offers_json: bool = True) -> Callable[..., None]:
    """Gives it `--json`, and shows our own errors as one line. Exit 2 is for usage and settings, 1 for all else."""

    @functools.wraps(command)
    def run(as_json: bool = False, **options: Any) -> None:
        AS_JSON.set(offers_json and (as_json or AS_JSON.get()))
        try:
            for name, value in options.items():
                if isinstance(value, str) and re.search("[\0\ud800-\udfff]", value):
                    raise SetupError(f"{name} is not valid text")
            command(**options)
        except IngestError as error:
            warn(f"rag-ingest: {error}")
            print_json({"error": str(error)})
            raise typer.Exit(2 if isinstance(error, SetupError) else 1) from None

    if offers_json:
        option = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_AsJson)
        vars(run)["__signature__"] = inspect.Signature([*inspect.signature(command).parameters.values(), option])
    return run


def command_name(function: str) -> str:
    return function.strip("_").replace("_", "-")


def group(*commands: Callable[..., None], about: str | None = None, offers_json: bool = True) -> typer.Typer:
    """Typer takes a group of one for that command itself."""
    made = typer.Typer(help=about, no_args_is_help=True, add_completion=False)
    for command in commands:
        made.command(command_name(command.__name__))(guarded(command, offers_json=offers_json))
    return made
