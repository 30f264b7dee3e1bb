"""What each call sends, and how its answer is read."""

import io
import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from operator import itemgetter
from pathlib import Path
from typing import IO, Any, TypedDict
from urllib.parse import quote

from rag_ingest_client._retries import Retries, Steps, T
from rag_ingest_client.errors import InvalidRequestError, RagIngestError
from rag_ingest_client.results import (
    Answer,
    Channel,
    Document,
    DocumentState,
    Expert,
    Kind,
    Matches,
    Messages,
    Outcome,
    Outcomes,
    Passage,
)

Event = Mapping[str, Any]
File = str | os.PathLike[str] | bytes | IO[bytes]

_OPTIONS = {"top_k", "offset", "mode", "context", "rerank", "min_relevance", "recency_days", "expand", "as_user"}
_OPTIONS |= {"group", "explain", "asked_at"}
_ASK_OPTIONS = {"history", "asked_at", "as_user"}
_PARAMETERS = {"as_user", "visibility", "kind", "q", "limit", "offset"}
_PARAMETERS |= {"channel", "thread", "since", "until", "cursor", "latest", "around"}
_PAGE_CHUNKS = 1000
_BATCH_EVENTS = 1000
_BATCH_BYTES = 8 * 1024 * 1024
_JSON = {"Content-Type": "application/json"}


class UploadOptions(TypedDict, total=False):
    id: str | None
    filename: str | None
    content_type: str | None
    team_id: str | None
    title: str | None
    visibility: str | None
    collection: str | None
    project_id: str | None
    channel_id: str | None
    tags: Sequence[str]


@dataclass(frozen=True)
class Calls:
    retries: Retries
    team_id: str | None

    def search(
        self, query: str, team_id: str | None, filters: Mapping[str, Any] | None, options: Mapping[str, Any]
    ) -> Steps[Matches]:
        asked = {"query": query, **self._team(team_id), **_with_filters(filters, options, _OPTIONS)}
        return self._post(Matches.from_json, "rag/search_docs", asked)

    def ask(
        self, question: str, team_id: str | None, filters: Mapping[str, Any] | None, options: Mapping[str, Any]
    ) -> Steps[Answer]:
        asked = {"question": question, **self._team(team_id), **_with_filters(filters, options, _ASK_OPTIONS)}
        return self._post(Answer.from_json, "rag/ask", asked)

    def feedback(self, team_id: str | None, thumb: Mapping[str, Any]) -> Steps[None]:
        return self._post(lambda _: None, "rag/feedback", {**thumb, **self._team(team_id)})

    def list_channels(self, team_id: str | None, who: Mapping[str, Any]) -> Steps[list[Channel]]:
        return self._get(lambda answer: list(map(Channel.from_json, answer["channels"])), "channels", team_id, who)

    def read_messages(self, team_id: str | None, asked: Mapping[str, Any]) -> Steps[Messages]:
        return self._get(Messages.from_json, "messages", team_id, asked)

    def find_experts(self, team_id: str | None, asked: Mapping[str, Any]) -> Steps[list[Expert]]:
        return self._get(lambda answer: list(map(Expert.from_json, answer["experts"])), "experts", team_id, asked)

    def read_document(self, source_id: str, team_id: str | None, asked: Mapping[str, Any]) -> Steps[Document]:
        chunks: list[dict[str, Any]] = []
        while True:
            where = {**asked, "limit": _PAGE_CHUNKS, "offset": len(chunks)}
            page = yield from self._get(itemgetter("chunks"), f"chunks/{_segment(source_id)}", team_id, where)
            chunks += page
            if len(page) < _PAGE_CHUNKS:
                own = [Passage.from_json(each) for each in chunks if not each["artifact"]]
                return Document(source_id=source_id, passages=own)

    def _post(self, read: Callable[[Any], T], url: str, asked: Mapping[str, Any]) -> Steps[T]:
        return self.retries.answered(
            read, method="POST", url=url, content=_encoded(asked, "the request"), headers=_JSON
        )

    def _get(self, read: Callable[[Any], T], url: str, team_id: str | None, asked: Mapping[str, Any]) -> Steps[T]:
        # The API passes over a parameter that it does not know, and a misspelt `as_user` would answer with more.
        if unknown := sorted(asked.keys() - _PARAMETERS):
            raise InvalidRequestError(f"{unknown[0]} is no parameter", field=unknown[0])
        given = {name: value for name, value in asked.items() if value is not None}
        params = {name: value.isoformat() if isinstance(value, date) else value for name, value in given.items()}
        return self.retries.answered(read, method="GET", url=url, params=params | self._team(team_id))

    def ingest(self, events: Event | Iterable[Event]) -> Steps[Outcomes]:
        outcomes = Outcomes()
        try:
            for batch in _batches([events] if isinstance(events, Mapping) else events):
                yield from self._send(batch, outcomes)
        except RagIngestError as error:
            error.outcomes = outcomes
            raise
        return outcomes

    def _send(self, batch: list[bytes], outcomes: Outcomes) -> Steps[None]:
        try:
            outcomes += yield from self.retries.answered(
                lambda answer: [Outcome.from_json(each) for each in answer["outcomes"]],
                method="POST",
                url="ingest/batch",
                content=b"[" + b",".join(batch) + b"]",
                headers=_JSON | {"Idempotency-Key": uuid.uuid4().hex},
            )
        except InvalidRequestError as error:
            # A proxy may take less than the API does, and one event can make a whole array unreadable.
            if len(batch) == 1:
                refusal = Outcome(outcome="refused", status=error.status or 422, detail=error.detail, field=error.field)
                outcomes.append(refusal)
            elif error.status in (413, 422):
                for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
                    yield from self._send(half, outcomes)
            else:
                raise

    def upload(self, file: File, options: UploadOptions) -> Steps[DocumentState]:
        with ExitStack() as opened:
            source = opened.enter_context(Path(file).open("rb")) if isinstance(file, str | os.PathLike) else file
            own_name = getattr(source, "name", None)
            filename = options.get("filename") or (Path(own_name).name if isinstance(own_name, str) else None)
            # Also as a field, since a form's file name cannot hold every character.
            source_id = _checked_id(filename if options.get("id") is None else options["id"])
            form = {name: value for name, value in options.items() if name not in ("filename", "content_type")}
            form |= {"id": source_id, "title": options.get("title") or filename}
            form |= self._team(options.get("team_id"))
            if isinstance(source, io.TextIOBase):
                raise InvalidRequestError("open the file in binary mode, with 'rb'", field="file")
            # httpx goes back to a file's start for each try, which a pipe cannot do.
            content = source if isinstance(source, bytes) or source.seekable() else source.read()
            return (
                yield from self.retries.answered(
                    DocumentState.from_json,
                    method="POST",
                    url="documents",
                    data={name: _form_value(value) for name, value in form.items() if value is not None},
                    files={"file": (filename or source_id, content, options.get("content_type") or "")},
                )
            )

    def delete(self, source_id: str, team_id: str | None, kind: Kind | None) -> Steps[DocumentState]:
        params = self._team(team_id) | ({"kind": kind} if kind else {})
        return self.retries.answered(
            DocumentState.from_json, method="DELETE", url=f"documents/{_segment(source_id)}", params=params
        )

    def _team(self, named: str | None) -> dict[str, Any]:
        team_id = self.team_id if named is None else named
        return {} if team_id is None else {"team_id": team_id}


def _with_filters(filters: Mapping[str, Any] | None, given: Mapping[str, Any], options: Set[str]) -> dict[str, Any]:
    """Any name that is no option goes among the filters, where the API refuses a misspelt one."""
    loose = {name: value for name, value in given.items() if name not in options}
    if twice := sorted(loose.keys() & (filters or {}).keys()):
        raise InvalidRequestError(f"{twice[0]} is given twice", field=twice[0])
    asked = {name: value for name, value in given.items() if name in options and value is not None}
    return asked | {"filters": {**(filters or {}), **loose}}


def _segment(source_id: str) -> str:
    # Dots too, or the id `..` would be a step up the path.
    return quote(_checked_id(source_id), safe="").replace(".", "%2E")


def _checked_id(source_id: object) -> str:
    if source_id is None or not str(source_id).strip():
        raise InvalidRequestError("the document needs an id that is not empty", field="id")
    return str(source_id)


def _form_value(value: object) -> str | list[str]:
    return list(map(str, value)) if isinstance(value, list | tuple | Set) else str(value)


def _batches(events: Iterable[Event]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for place, event in enumerate(events):
        body = _encoded(event, f"the event at place {place}")
        if batch and (len(batch) == _BATCH_EVENTS or size + len(body) > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(body)
        size += len(body)
    if batch:
        yield batch


def _encoded(value: object, what: str) -> bytes:
    try:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRequestError(f"{what} cannot be written as JSON: {error}") from None
    # Half of a surrogate pair has no UTF-8, and this spells it as JSON does.
    return text.encode(errors="backslashreplace")


def _plain(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, uuid.UUID | Decimal):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        # In one order, or the same event sent by another process would not be known again.
        return sorted(value, key=str)
    raise TypeError(f"it holds a value of the type {type(value).__name__}")
