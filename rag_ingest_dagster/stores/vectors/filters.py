"""Milvus filter expressions. Lite has no filter parameters, so every value goes through `literal`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.stores.vectors.rows import microseconds, tag_key

# Not JSON's escapes: Lite knows no \u, \b or \f, and both it and the server take those characters as they are.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})


def literal(value: str) -> str:
    return f'"{value.translate(_ESCAPES)}"'


def one_of(column: str, values: Iterable[str]) -> str:
    return f"{column} in [{', '.join(map(literal, values))}]"


def matching(where: SearchFilter, without: Sequence[str] = ()) -> str:
    conditions = [f"team_id == {literal(where.team_id)}", one_of("visibility", where.visibilities)]
    for column in ("project_id", "channel_id", "collection", "owner_type", "owner_id"):
        if (value := getattr(where, column)) is not None:
            conditions.append(f"{column} == {literal(value)}")
    if where.source_types:
        conditions.append(one_of("source_type", where.source_types))
    if where.document_ids:
        conditions.append(one_of("document_id", where.document_ids))
    if without:
        conditions.append(f"not ({one_of('document_id', without)})")
    if where.tags:
        conditions.append("(" + " or ".join(f'tag_keys like "%{tag_key(tag)}%"' for tag in where.tags) + ")")
    if where.since:
        conditions.append(f"created_at >= {microseconds(where.since)}")
    if where.until:
        conditions.append(f"created_at <= {microseconds(where.until)}")
    return " and ".join(conditions)


def surplus(keep: Iterable[tuple[DocumentKey, int]]) -> str:
    """Each document's chunks from the given index on. Documents of one length share a condition, and so a scan."""
    by_length = defaultdict(list)
    for key, length in keep:
        by_length[length].append(key.id)
    return " or ".join(
        f"({one_of('document_id', ids)} and chunk_index >= {length})" if length else f"({one_of('document_id', ids)})"
        for length, ids in by_length.items()
    )
