"""What the retrievers share: a search, and its matches as a text with flat metadata."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from rag_ingest_client.clients import Client
from rag_ingest_client.results import Match

_LOGGER = logging.getLogger("rag_ingest_client")
_NOT_METADATA = ("snippet", "highlights", "path", "before", "after")


class Passage(NamedTuple):
    id: str
    text: str
    metadata: dict[str, Any]
    match: Match


def connected(client: Client | None, url: str | None, token: str | None) -> Client:
    if client is None and url is not None and token is not None:
        return Client(url, token)
    if isinstance(client, Client) and url is None and token is None:
        return client
    raise ValueError("give either `url` and `token`, or a `Client` as `client`")


def retrieve(client: Client, query: str, options: Mapping[str, Any]) -> list[Passage]:
    found = client.search(query, **options)
    for warning in found.warnings:
        _LOGGER.warning("%s", warning)
    return [Passage(f"{match.kind}:{match.source_ref}", _text(match), _metadata(match), match) for match in found]


def _text(match: Match) -> str:
    together = [*match.before, match, *match.after]
    if match.kind != "message" or len(together) == 1:
        return "\n\n".join(each.snippet for each in together)
    return "\n".join(f"{each.author_name or each.user_id or each.agent_id or '?'}: {each.snippet}" for each in together)


def _metadata(match: Match) -> dict[str, Any]:
    times = {"created_at": match.created_at.isoformat(), "sent_at": match.sent_at and match.sent_at.isoformat()}
    values = vars(match) | times | {"source": match.url or match.source_id}
    return {name: value for name, value in values.items() if name not in _NOT_METADATA and value not in (None, [], {})}
