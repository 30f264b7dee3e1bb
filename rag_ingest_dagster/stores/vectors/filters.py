"""Milvus filter expressions. Lite has no filter parameters, so every value goes through `literal`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rag_ingest_dagster.domain.clock import to_micros
from rag_ingest_dagster.domain.conversations import SYSTEM
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.readers import ChannelFilter
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, PUBLIC
from rag_ingest_dagster.stores.vectors.rows import tag_key
from rag_ingest_dagster.text.keywords import as_phrase

# Not JSON's escapes: Lite knows no \u, \b or \f, and both it and the server take those characters as they are.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})


def literal(value: str) -> str:
    return f'"{value.translate(_ESCAPES)}"'


def one_of(column: str, values: Iterable[str]) -> str:
    return f"{column} in [{', '.join(map(literal, values))}]"


def _has_any(column: str, values: Iterable[str]) -> str:
    return "(" + " or ".join(f'{column} like "%{tag_key(value)}%"' for value in sorted(values)) + ")"


def _outside(channels: Iterable[str]) -> str:
    """Any comparison with null is false, so the rows of no channel have to be named."""
    return f"(channel_id is null or not ({one_of('channel_id', channels)}))"


def _readable(visibilities: Sequence[str], channels: ChannelFilter | None) -> str:
    if not channels:
        return one_of("visibility", visibilities)
    limits = {PUBLIC: _outside(channels.not_public)} if channels.not_public else {}
    if channels.joined is not None:
        limits[CHANNEL_MEMBERS] = one_of("channel_id", channels.joined)
    ways = [f"(visibility == {literal(each)} and {limits[each]})" for each in visibilities if each in limits]
    ways += [one_of("visibility", rest)] if (rest := [each for each in visibilities if each not in limits]) else []
    return f"({' or '.join(ways)})" + (f" and {_outside(channels.closed)}" if channels.closed else "")


def _said(comparison: str) -> str:
    """A condition on `said_at`."""
    otherwise = f'(kind != "message" or sent_at is null) and created_at {comparison}'
    return f'((kind == "message" and sent_at {comparison}) or ({otherwise}))'


def matching(where: SearchFilter, without: Sequence[str] = ()) -> str:
    conditions = [f"team_id == {literal(where.team_id)}", _readable(where.visibilities, where.channels)]
    if where.channels and where.channels.only_in is not None:
        conditions.append(one_of("channel_id", where.channels.only_in))
    for column, values in where.ids.items():
        opener = f' or (kind == "message" and {one_of("source_id", values)})' if column == "thread_id" else ""
        conditions.append(f"({one_of(column, values)}{opener})")
    if where.source_types:
        conditions.append(one_of("source_type", where.source_types))
    if where.document_ids:
        conditions.append(one_of("document_id", where.document_ids))
    if without:
        conditions.append(f"not ({one_of('document_id', without)})")
    if where.tags:
        conditions.append(_has_any("tag_keys", where.tags))
    conditions += [_has_any("tag_keys", [tag]) for tag in where.all_tags]
    conditions += [_has_any("metadata_keys", terms) for terms in where.metadata_terms]
    if where.exclude_system:
        conditions.append(f"(author_kind is null or author_kind != {literal(SYSTEM)})")
    # An underscore is a wildcard here, which only lets more rows through.
    conditions += [f"keywords like {literal(f'%{as_phrase(phrase)}%')}" for phrase in where.phrases]
    if where.since:
        conditions.append(_said(f">= {to_micros(where.since)}"))
    if where.until:
        conditions.append(_said(f"<= {to_micros(where.until)}"))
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
