"""The parts that a user may replace, in code or through `RAG_PLUGIN`."""

import importlib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.media import Resolver

if TYPE_CHECKING:
    from rag_ingest_dagster.stores.vectors.protocol import VectorStore
    from rag_ingest_dagster.text.extraction.registry import Extractor


@dataclass(frozen=True, kw_only=True)
class Parts:
    content_types: Sequence[str] | None = None
    max_bytes: int | None = None
    chunk: int | Callable[[str], Sequence[str]] | None = None
    """A chunk size in tokens for a new index, or a function that cuts a text into pieces."""
    extractor: "Extractor | None" = None
    embedder: Any = None
    store: "VectorStore | None" = None
    resolve: Resolver | None = None
    entities: Callable[[str], Iterable[str]] | None = None
    """Gives the names in a text, in place of the built-in finder."""

    def over(self, other: "Parts") -> "Parts":
        return replace(other, **{name: part for name, part in vars(self).items() if part is not None})


def load_plugin(name: str | None) -> Parts:
    """Calls `module:function`, which may register extractors, and may return a dict of parts."""
    if not name:
        return Parts()
    module, _, function = name.partition(":")
    if not (module and function):
        raise SetupError("RAG_PLUGIN must be written module:function")
    # A console script, unlike `python -m`, does not look in the folder that it was started from.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        given = getattr(importlib.import_module(module), function)()
    except Exception as error:
        raise SetupError(f"RAG_PLUGIN={name} failed: {type(error).__name__}: {error}") from error
    if given is None or isinstance(given, Parts):
        return given or Parts()
    known = [field.name for field in fields(Parts)]
    if not isinstance(given, Mapping) or not set(given) <= set(known):
        raise SetupError(f"RAG_PLUGIN={name} must return None, or a dict with keys among: {', '.join(known)}")
    return Parts(**given)
