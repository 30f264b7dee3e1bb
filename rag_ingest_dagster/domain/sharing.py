"""Lets searches that run at once share a call to the model or the index, and so one pass over weights or vectors."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from threading import Condition
from typing import Any

from rag_ingest_dagster.domain.deadlines import gave_up_on, timeout


@dataclass(eq=False)
class _Query:
    kind: Hashable
    query: Any
    taken: bool = False
    ended: bool = False
    answer: Any = None


class SharedCalls:
    """Nobody waits for company: those who find `lanes` calls of their kind under way go together in the next one.

    That one is sent after they asked, so it sees every write that a call of their own would have seen.
    """

    def __init__(self, what: str, lanes: int = 1, outages: tuple[type, ...] = ()) -> None:
        """An error of a type in `outages` is everyone's. Any other may be one query's, so then each goes alone."""
        self._what, self._lanes, self._outages = what, lanes, outages
        self._change = Condition()
        self._waiting: list[_Query] = []
        self._under_way: Counter[Hashable] = Counter()

    def __call__(self, kind: Hashable, query: Any, send: Callable[[list[Any]], Any], most: int) -> Any:
        """`send` gives an answer for each of up to `most` queries."""
        mine = _Query(kind, query)
        with self._change:
            self._waiting.append(mine)
            if not self._change.wait_for(
                lambda: mine.ended or not (mine.taken or self._under_way[kind] >= self._lanes), timeout()
            ):
                self._waiting = [each for each in self._waiting if each is not mine]
                raise gave_up_on(self._what)
            others = [each for each in self._waiting if each.kind == kind and each is not mine]
            together = [] if mine.ended else [mine, *others[: most - 1]]
            for each in together:
                each.taken = True
                self._waiting.remove(each)
            self._under_way += Counter({kind: bool(together)})
        if together:
            self._send(together, send)
        if isinstance(mine.answer, Exception):
            raise mine.answer
        return send([query])[0] if mine.answer is None else mine.answer

    def _send(self, together: list[_Query], send: Callable[[list[Any]], Any]) -> None:
        answers: Any = [None] * len(together)
        try:
            answers = send([each.query for each in together])
        except Exception as error:
            if len(together) == 1 or type(error) in self._outages:
                answers = [error] * len(together)
        finally:
            with self._change:
                self._under_way[together[0].kind] -= 1
                for each, answer in zip(together, answers, strict=True):
                    each.ended, each.answer = True, answer
                self._change.notify_all()
