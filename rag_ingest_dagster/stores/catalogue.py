"""The lake's list of its own files, by which a lost one is seen with no ledger.

catalogue/head.json.gz      the latest changes, and the number of the page before them
catalogue/NUMBER.json.gz    earlier changes; a page that is `whole` needs none before it

A change reads and writes only the head, which stays small, so it costs the same in a lake of any size.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Protocol

from rag_ingest_dagster.domain.errors import SetupError

FOLDER = "catalogue"
HEAD = f"{FOLDER}/head.json.gz"
_HEAD_CHANGES = 100

Files = dict[str, str]
"""By path, a segment's checksum. Any other file has none, since it may be written again; cut short, it is no JSON."""


class DamagedFileError(SetupError, ValueError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} in the lake is damaged; restore it from a backup")
        self.path = path


class _Records(Protocol):
    def get(self, path: str) -> Any: ...
    def get_sound(self, path: str) -> Any: ...
    def put(self, path: str, value: Any) -> None: ...
    def delete(self, path: str) -> None: ...
    def paths(self, folder: str) -> Iterator[str]: ...


def _page_path(number: int) -> str:
    return f"{FOLDER}/{number:09d}.json.gz"


class Catalogue:
    def __init__(self, lake: _Records) -> None:
        self._lake = lake
        self.lock: Callable[[], AbstractContextManager[Any]] = nullcontext
        """Keeps writers apart. The ledger supplies it."""

    def _head(self) -> dict[str, Any]:
        """Capture goes on after the head is lost, and the new one says that it lacks what came before."""
        return self._lake.get_sound(HEAD) or {"position": 0, "page": 0, "changes": {}, "broken": True}

    @property
    def position(self) -> int:
        """How many changes of segments the ledger had made when the last was listed."""
        return int(self._head()["position"])

    def record(self, changes: Mapping[str, str | None], position: int = 0) -> int:
        """Lists files, and takes those with None off the list. Gives the position that it had before."""
        with self.lock():
            head = self._head()
            before = int(head["position"])
            head |= {"changes": {**head["changes"], **changes}, "position": max(before, position)}
            if len(head["changes"]) > _HEAD_CHANGES:
                self._lake.put(_page_path(head["page"] + 1), {"changes": head["changes"]})
                head |= {"page": head["page"] + 1, "changes": {}}
            self._lake.put(HEAD, head)
        return before

    def reset(self, files: Mapping[str, str], position: int = 0) -> None:
        """Lists these files, and no others."""
        with self.lock():
            page = self._head()["page"] + 1 if files else 0
            if files:
                self._lake.put(_page_path(page), {"changes": dict(files), "whole": True})
            self._lake.put(HEAD, {"position": position, "page": page, "changes": {}})

    def files(self) -> Files:
        """Raises `DamagedFileError` if a part of the list is itself lost."""
        head = self._head()
        if head.get("broken"):
            raise DamagedFileError(HEAD)
        return _without_removed(self._pages(head["page"]) | head["changes"])

    def _pages(self, last: int) -> Files:
        try:
            return self._read_back_from(last)
        except DamagedFileError:
            # They may have been folded meanwhile, and perhaps into a later page.
            return self._read_back_from(max(last, self._head()["page"]))

    def _read_back_from(self, last: int) -> Files:
        pages = []
        for number in range(last, 0, -1):
            if (page := self._lake.get(_page_path(number))) is None:
                raise DamagedFileError(_page_path(number))
            pages.append(page["changes"])
            if page.get("whole"):
                break
        return _without_removed({path: entry for changes in reversed(pages) for path, entry in changes.items()})

    def fold(self, most: int = 1) -> None:
        """Makes one page of more than so many. No writer touches those that the head names, so none has to wait."""
        last = self._head()["page"]
        earlier = [path for path in self._lake.paths(FOLDER) if f"{FOLDER}/0" <= path < _page_path(last)]
        if len(earlier) >= most:
            # A lost page is for the audit to tell of.
            with suppress(DamagedFileError):
                self._lake.put(_page_path(last), {"changes": self._read_back_from(last), "whole": True})
                for path in earlier:
                    self._lake.delete(path)


def _without_removed(changes: Mapping[str, str | None]) -> Files:
    return {path: entry for path, entry in changes.items() if entry is not None}
