"""What a Telegram chat's notices say of its other messages: their forum topics, and a checklist's ticks.

An export only says which message each one answers, and most of its notices do not say what they are about.
"""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rag_ingest_dagster.sources.exports.records import number_in, objects_in, text_in

Placed = Callable[[str], tuple[str | None, str] | None]
"""For the id of a message or topic that the team already has, gives its thread's id and its topic's title."""


class Threads:
    """The thread of each message that has been read, in 16 bytes."""

    def __init__(self, roots: dict[int, int]) -> None:
        self._roots = roots
        self._messages, self._threads = array("q"), array("q")

    def add(self, message: int, thread: int) -> None:
        place = bisect_left(self._messages, message)
        self._messages.insert(place, message)
        self._threads.insert(place, thread)

    def of(self, message: int) -> int | None:
        place = bisect_left(self._messages, message)
        is_read = place < len(self._messages) and self._messages[place] == message
        return self._threads[place] if is_read else self._roots.get(message)


@dataclass
class Checklist:
    items: set[str]
    done: set[str] = field(default_factory=set)
    ticked_at: int | None = None


@dataclass
class Notices:
    titles: dict[int, str] = field(default_factory=dict)
    """Of each topic. It is empty where none is known."""
    roots: dict[int, int] = field(default_factory=dict)
    """The thread of each topic's opening, and of each message before the export's dates that is answered."""
    checklists: dict[int, Checklist] = field(default_factory=dict)
    unplaced: set[int] = field(default_factory=set)
    """The notices of which it cannot be told what they are about."""
    _renames: list[tuple[int, int | None, str]] = field(default_factory=list)
    _older: Counter[int] = field(default_factory=Counter)
    """How often each message before the export's dates is answered."""
    _first: int = 0
    _lead_of_replies: int = 0
    _is_forum: bool = False

    def note(self, record: dict[str, Any], time: int) -> None:
        number, action = number_in(record.get("id")) or 0, record.get("action")
        answered = None if record.get("reply_to_peer_id") else number_in(record.get("reply_to_message_id"))
        self._first = self._first or max(number, 0)
        self._is_forum |= action in ("topic_created", "topic_edit")
        if action == "topic_created":
            self.titles[number], self.roots[number] = text_in(record.get("title")), number
        elif action == "topic_edit" and (title := text_in(record.get("new_title"))):
            self._renames.append((number, answered, title))
        elif action == "todo_completions":
            self._tick(number, answered, record, time)
        elif isinstance(tasks := record.get("todo_list"), dict):
            self.checklists[number] = Checklist({text_in(each.get("id")) for each in objects_in(tasks.get("answers"))})
        if not action:
            self._lead_of_replies += 1 if answered else -1
            self._older.update([answered] if answered and 0 < answered < self._first else [])

    def _tick(self, number: int, answered: int | None, record: dict[str, Any], time: int) -> None:
        done, undone = (
            set(map(text_in, ids)) if isinstance(ids := record.get(name), list) else set()
            for name in ("completed", "incompleted")
        )
        only = next(iter(self.checklists)) if len(self.checklists) == 1 else 0
        if (checklist := self.checklists.get(answered or only)) and done | undone <= checklist.items:
            checklist.done, checklist.ticked_at = (checklist.done | done) - undone, time
        else:
            self.unplaced.add(number)

    def conclude(self, chat_id: str, placed: Placed, *, may_be_forum: bool) -> None:
        """Once all are noted. An export of some dates lacks the openings of older topics."""
        known = {number: placed(f"{chat_id}:{number}") for number in (self._older if may_be_forum else ())}
        self._is_forum |= any(title for _, title in filter(None, known.values()))
        for number, found in known.items():
            is_shared = self._older[number] > 1
            if found and (thread := number_in((found[0] or "").removeprefix(f"{chat_id}:"))):
                self.roots[number] = thread
                self.titles.update({thread: found[1]} if found[1] or (self._is_forum and is_shared) else {})
            # In a forum, all that is said in a topic answers something.
            elif not found and (self._is_forum or (is_shared and self._lead_of_replies > 0)):
                self.roots[number] = number
                self.titles.update({number: ""} if is_shared else {})
        for number, answered, title in self._renames:
            opened = [topic for topic in self.titles if topic < number]
            if (topic := answered or (opened[0] if len(opened) == 1 else None)) is None:
                self.unplaced.add(number)
            else:
                self.titles[topic], self.roots[topic] = title, topic
