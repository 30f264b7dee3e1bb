"""Partial versions: each field comes from the newest version that has it, so their order of arrival does not matter."""

import json
from collections.abc import Mapping, Sequence

from rag_ingest_dagster.domain.events import Content
from rag_ingest_dagster.domain.labels import (
    AUTHOR,
    MAX_METADATA_BYTES,
    MAX_METADATA_KEYS,
    MAX_METADATA_VALUES,
    Labels,
    Metadata,
    listed,
)
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.versions import Version

CONTENT_FIELDS = ("title", "text", "tags", "url")


def layers(versions: Sequence[Version], top: Version) -> list[Version]:
    """`top` and the versions that show through it, newest first: down to a whole one, and none from before a delete."""
    found = [top]
    if top.partial:
        for version in sorted(versions, key=lambda each: each.order, reverse=True):
            if version.order < top.order:
                if version.effect == "delete" or not found[-1].partial:
                    break
                found.append(version)
    return found


def sources(stack: Sequence[Version]) -> dict[str, Version]:
    """Which of the layers gives each field of the content."""
    having = ((name, each) for each in reversed(stack) for name in (each.says if each.partial else CONTENT_FIELDS))
    return dict(having)


def showing(stack: Sequence[Version]) -> list[Version]:
    """The layers that still give a field of the content, or a key of the metadata."""
    keys = {key: each for each in reversed(stack) for key in each.metadata or {}}
    return [*sources(stack).values(), *keys.values()]


def merged_content(stack: Sequence[Version], said: Mapping[str, Content]) -> Content:
    """`said` has, by digest, the content of the top layer and of each field's source."""
    fields = {name: getattr(said[each.digest], name) for name, each in sources(stack).items()}
    return changed(said[stack[0].digest], **fields)


def with_layers(labels: Labels, stack: Sequence[Version]) -> Labels:
    """The labels that a mapped document has otherwise than a `doc`: its author, and its metadata key by key."""
    author = next((each for each in stack if each.user_id or each.agent_id or each.author_name), stack[0])
    theirs = (each for each in stack if (each.user_id, each.agent_id) == (author.user_id, author.agent_id))
    name = next(filter(None, (each.author_name for each in theirs)), None)
    named = {label: getattr(author, label) for label in AUTHOR} | {"author_name": name}
    return changed(labels, metadata=_merged_metadata(stack), **named)


def _merged_metadata(stack: Sequence[Version]) -> Metadata | None:
    """Each version is within the limits. Where together they are not, the older keys give way."""
    newest: Metadata = {}
    for version in stack:
        newest |= {key: value for key, value in (version.metadata or {}).items() if key not in newest}
    kept: Metadata = {}
    values = size = 0
    for key, value in newest.items():
        more_values, more_size = len(listed(value)), len(json.dumps({key: value}, ensure_ascii=False).encode())
        fits = values + more_values <= MAX_METADATA_VALUES and size + more_size <= MAX_METADATA_BYTES
        if fits and len(kept) < MAX_METADATA_KEYS:
            kept[key], values, size = value, values + more_values, size + more_size
    return dict(sorted(kept.items())) or None
