"""Lets searches that differ only in their query share a request, and so one pass over the vectors."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from threading import Condition
from typing import Any

from rag_ingest_dagster.stores.vectors.protocol import Hit


@dataclass(eq=False)
class _Search:
    kind: Hashable
    query: Any
    sent: bool = False
    hits: list[Hit] | None = None


class SharedSearches:
    """Nobody waits for company: those who find a request of their kind under way go together in the next one.

    That one is sent after they asked, so it sees every write that a request of their own would have seen.
    """

    def __init__(self) -> None:
        self._change = Condition()
        self._waiting: list[_Search] = []
        self._under_way: set[Hashable] = set()

    def __call__(
        self, kind: Hashable, query: Any, send: Callable[[list[Any]], list[list[Hit]]], most: int
    ) -> list[Hit]:
        mine = _Search(kind, query)
        with self._change:
            self._waiting.append(mine)
            self._change.wait_for(lambda: mine.sent or kind not in self._under_way)
            others = [each for each in self._waiting if each.kind == kind and each is not mine]
            if together := [] if mine.sent else [mine, *others[: most - 1]]:
                self._under_way.add(kind)
                self._waiting = [each for each in self._waiting if each not in together]
        if together:
            self._send(together, send)
        # The fault may be any one query's, so after a failure each goes alone.
        return send([query])[0] if mine.hits is None else mine.hits

    def _send(self, together: list[_Search], send: Callable[[list[Any]], list[list[Hit]]]) -> None:
        try:
            for search, hits in zip(together, send([each.query for each in together]), strict=True):
                search.hits = hits
        except Exception:
            if len(together) == 1:
                raise
        finally:
            with self._change:
                self._under_way.remove(together[0].kind)
                for search in together:
                    search.sent = True
                self._change.notify_all()
