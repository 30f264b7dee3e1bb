"""Which lane a request takes. Each kind has its own, so a store that hangs, or a flood, holds up only its own kind."""

import json
import re
from typing import Any

from pydantic import BaseModel

from rag_ingest_dagster.settings import MIB, Settings
from rag_ingest_dagster.web.turns import HEAVY_LOAD, Lane

UPLOAD_PATH = "/documents"
SEARCH_PATHS = frozenset({"/rag/search_docs", "/mcp", "/mcp/"})
_EVENT_PATHS = frozenset({"/ingest/one", "/ingest/batch"})
_ASKING_THE_INDEXES = ("/documents/", "/chunks/", "/neighbours/", "/entities", "/explain/")

_COSTLY_PASSAGES = 400
_COSTLY_QUERY_CHARACTERS = 2000
_BULK_BYTES = MIB // 4
_UNBOUNDED = 2**31
# These only choose a line to wait in, so a wrong guess decides nothing about the request itself.
_TAKES_AWAY = re.compile(rb'\.(?:deleted|removed)"|"private"\s*:\s*true')
_ASKS = re.compile(rb'"name"\s*:\s*"ask"')
_TEAM = re.compile(rb'"team_id"\s*:\s*"?([^",}]{1,200})')


class _Search(BaseModel):
    """What decides the cost of a search, read as its route or tool reads it."""

    query: str = ""
    top_k: int = 10
    offset: int = 0
    context: int | None = None
    rerank: bool = False
    min_relevance: float | None = None


class Lanes:
    def __init__(self, settings: Settings) -> None:
        most, queue = settings.api_team_requests, settings.api_team_queue
        self._reranks_here = settings.rerank_url is None

        def lane(what: str, share: int, queue: int, teams: int = 3, load: int = 1) -> Lane:
            """It is full only when so many teams use their whole share."""
            return Lane(what, max(share, 1), teams * max(share, 1), queue, load=load)

        self.searches = lane("searches", most, queue)
        self.costly = lane("costly searches", most // 8, queue // 8, teams=2, load=HEAVY_LOAD)
        # Most of their time is spent waiting for the chat endpoint.
        self.answers = lane("questions", most // 2, queue // 8, teams=4, load=0)
        self.looks = lane("looks into the indexes", most // 2, queue)
        # Few, since they take the capture lock one after another, and a removal waits for those that run.
        self.events = lane("posts", most // 4, 2 * queue)
        self.bulk = lane("large posts", most // 8, queue // 4, teams=2)
        self.removals = lane("removals", most // 4, _UNBOUNDED)
        # A slow connection keeps its place in these two.
        self.uploads = lane("uploads", most, queue, teams=4, load=0)
        self.downloads = lane("downloads", most, queue, teams=4, load=0)
        self.others = lane("requests", most // 2, queue)
        self.tokens = lane("checks of tokens", 8, _UNBOUNDED, teams=1, load=0)
        self.health = lane("checks of health", 4, _UNBOUNDED, teams=1, load=0)
        self.all = [each for each in vars(self).values() if isinstance(each, Lane)]
        self.compared = [self.searches, self.costly, self.looks, self.events, self.removals, self.others]
        self.giving_way = [self.searches, self.costly, self.looks]
        """Their requests hold no lock, and so can pause."""

    def taken_by(self, method: str, path: str, body: bytes) -> Lane:
        if method == "DELETE":
            return self.removals
        if path == "/rag/ask" or (path.startswith("/mcp") and _ASKS.search(body)):
            return self.answers
        if path in SEARCH_PATHS or path == "/experts":
            return self.costly if self._is_costly(path, body) else self.searches
        if path in _EVENT_PATHS:
            return self.bulk if len(body) > _BULK_BYTES else self.removals if _TAKES_AWAY.search(body) else self.events
        if path == UPLOAD_PATH and method == "POST":
            return self.uploads
        if path.startswith("/originals/"):
            return self.downloads
        return self.looks if path.startswith(_ASKING_THE_INDEXES) else self.others

    def _is_costly(self, path: str, body: bytes) -> bool:
        try:
            given: Any = json.loads(body)
            asked = _Search.model_validate(given["params"]["arguments"] if path.startswith("/mcp") else given)
        except (ValueError, TypeError, KeyError, RecursionError):
            # It is no search, or will be refused.
            return False
        context = 2 if asked.context is None and path.startswith("/mcp") else asked.context or 0
        return (
            asked.offset + asked.top_k * (1 + 2 * context) > _COSTLY_PASSAGES
            or len(asked.query) > _COSTLY_QUERY_CHARACTERS
            or (self._reranks_here and (asked.rerank or asked.min_relevance is not None))
        )


def team_named_in(body: bytes) -> str:
    """Lets the teams behind one admin token take turns too."""
    return found[1].decode(errors="replace") if (found := _TEAM.search(body, 0, _BULK_BYTES)) else ""
