"""Uploads, and each document's state."""

import uuid
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request
from fastapi.responses import StreamingResponse

from rag_ingest_dagster.capture import uploads
from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.health import listing
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.searching.requests import Name
from rag_ingest_dagster.sources.envelope import Envelope
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.stores.ledger.documents import with_source_id
from rag_ingest_dagster.stores.ledger.finding import Sort, written_by
from rag_ingest_dagster.web import originals, views
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.gate import max_file_bytes, too_large
from rag_ingest_dagster.web.replacing import effect_of_upload, labels_to_keep, plan_uploads, refuse_to_blank
from rag_ingest_dagster.web.routes.given import (
    Background,
    Caller,
    Kinds,
    Limit,
    NamedDocument,
    NamePart,
    Offset,
    Reading,
    TeamQuery,
    refusals,
)
from rag_ingest_dagster.web.shapes import (
    Choices,
    Chunk,
    Chunks,
    DocumentState,
    Explanation,
    Neighbour,
    PlannedFiles,
    Summary,
    UploadCheck,
    UploadEffect,
    UploadForm,
    UploadPlan,
)

router = APIRouter(tags=["Documents"])

_BY_ID = refusals(404, 409)
_SORTS = (
    "A name is the title, or else the id; `-name` is from Z to A. `newest` goes by arrival, and `written` does not."
)


@router.post("/documents", status_code=202, responses=refusals(400, 413))
def upload_a_file(
    form: Annotated[UploadForm, Form(media_type="multipart/form-data")],
    access: Caller,
    worker: Background,
    request: Request,
    team_id: TeamQuery = None,
) -> DocumentState:
    """Answers once the file is durable. One that gives no text is refused if it would replace one that does."""
    services, file = access.services, form.file
    if set(request.query_params) - {"team_id"}:
        raise Refusal(422, "query: only team_id may stand there; send labels such as visibility in the form", "query")
    teams = {access.team(named) for named in (form.team_id, team_id) if named} or {access.team(None)}
    if len(teams) > 1:
        raise Refusal(422, "team_id is given twice, with different values", "team_id")
    if (file.size or 0) > (limit := max_file_bytes(services.parts, services.settings)):
        raise too_large("file", limit, "RAG_MAX_FILE_BYTES")
    filename = storable(file.filename or "")
    if not (source_id := form.id or filename).strip():
        raise Refusal(422, "id: give one, since the file has no name", "id")
    key = DocumentKey(teams.pop(), "media", source_id)
    labels = form.model_dump(include={"visibility", "title", "project_id", "channel_id", "tags"}, exclude_none=True)
    _check_labels(labels | {"content_type": file.content_type}, Limits.of(services.settings))
    labels["visibility"] = access.check_upload(key, form.visibility, form.channel_id)
    labels["collection"] = form.collection
    if form.keep_labels:
        labels |= {name: kept for name, kept in labels_to_keep(services.ledger, key).items() if not labels.get(name)}
    refuse_to_blank(services, key, file.file, filename or source_id, file.content_type)
    uploads.upload(services, key, file.file, filename=filename or source_id, content_type=file.content_type, **labels)
    worker.wake()
    return views.state_of(access, key)


@router.post("/uploads/check", responses=refusals(400, 413))
def check_an_upload(asked: UploadCheck, access: Caller) -> UploadEffect:
    """What `POST /documents` would replace, and which visibility the file would get. Changes nothing."""
    key = DocumentKey(access.team(asked.team_id), "media", asked.id or uuid.uuid4().hex)
    return effect_of_upload(access, key, asked.visibility, asked.channel_id)


@router.post("/uploads/plan", responses=refusals(400, 413))
def check_many_uploads(asked: UploadPlan, access: Caller) -> PlannedFiles:
    """As `/uploads/check`, for up to 200 ids. Changes nothing."""
    return PlannedFiles(files=plan_uploads(access, asked))


def _check_labels(labels: dict[str, object], limits: Limits) -> None:
    """Before anything is stored, since capture would keep a dead letter of what it refuses."""
    envelope = Envelope({"payload": labels}, limits)
    envelope.labels()
    envelope.payload.tags()
    envelope.payload.id("content_type")


@router.get("/documents")
def list_documents(
    access: Reading,
    team_id: TeamQuery = None,
    status: Status | None = None,
    q: NamePart = "",
    source_id: Annotated[list[Name] | None, Query(max_length=100, description="Only these. Repeat it.")] = None,
    kind: Kinds = None,
    user_id: Annotated[Name | None, Query(description="Only what this user wrote.")] = None,
    sort: Annotated[Sort, Query(description=_SORTS)] = "newest",
    limit: Limit = 1000,
    offset: Offset = 0,
) -> list[DocumentState]:
    """A team's token gets an event's new document once its visibility has been worked out."""
    ledger, team = access.services.ledger, access.team(team_id)
    chosen = listing.named(ledger, team, q, kind) + ([with_source_id(source_id)] if source_id else [])
    chosen += [written_by(user_id, ledger.standing.with_text(team))] if user_id else []
    found = listing.list_documents(
        ledger, team, *chosen, reach=access.reach(team), status=status, sort=sort, limit=limit, offset=offset
    )
    return [DocumentState(**view) for view in views.states(access, team, found)]


@router.get("/summary")
def count_documents(access: Reading, team_id: TeamQuery = None, q: NamePart = "", kind: Kinds = None) -> Summary:
    """How many of the documents that the token reaches have each status, and which visibilities they have."""
    return views.summary(access, access.team(team_id), q, kind or ())


@router.get("/choices")
def list_filter_values(access: Reading, team_id: TeamQuery = None) -> Choices:
    """For four of the search's filters, the 1,000 commonest values among the documents that the token reaches."""
    return views.choices(access, access.team(team_id))


@router.get("/documents/{id:text}", responses=_BY_ID)
def explain_a_document(record: NamedDocument, access: Reading, limit: Limit = 1000, offset: Offset = 0) -> Explanation:
    """Its state, what became of its events, and what the stores really hold. `offset` counts from the newest."""
    return views.explanation(access, record, limit, offset)


@router.delete("/documents/{id:text}", status_code=202, responses=_BY_ID)
def delete_a_document(record: NamedDocument, access: Caller, worker: Background) -> DocumentState:
    """Answers once the delete is durable. An uploaded file goes too; an object that you put in the bucket stays."""
    services, key = access.services, record.key
    with services.ledger.lock(LockName.CAPTURE):
        # An event may have relabelled it while this request waited for the lock.
        access.document(key.source_id, key.team_id, key.kind)
        uploads.delete_document(services, key)
    worker.wake()
    return views.state_of(access, key)


@router.post("/retry/{id:text}", status_code=202, responses=_BY_ID)
def retry_a_document(record: NamedDocument, access: Caller, worker: Background) -> DocumentState:
    """Reads its newest version again, and rewrites it."""
    access.services.ledger.work.mark_each(FOLD, [record.key.id], forced=True)
    worker.wake()
    return views.state_of(access, record.key)


@router.get("/chunks/{id:text}", responses=_BY_ID)
def read_chunks(record: NamedDocument, access: Reading, limit: Limit = 100, offset: Offset = 0) -> Chunks:
    """As Milvus holds them, so a confidential document's have no text."""
    vectors, live = access.services.vectors, access.services.ledger.generations.live()
    stored = vectors.chunks_of(live, record.key) if live and vectors.exists(live) else []
    chunks = access.readable(record.key.team_id, stored)
    return Chunks(total=len(chunks), chunks=[Chunk(**vars(chunk)) for chunk in chunks[offset : offset + limit]])


@router.get("/originals/{id:text}", response_class=StreamingResponse, responses=_BY_ID)
def download_the_original(record: NamedDocument, access: Reading, request: Request) -> StreamingResponse:
    """A file's bytes, or one `Range` of them. A confidential file's are given as little as its text."""
    return originals.download(access, record, request.headers)


@router.get("/neighbours/{id:text}", responses=_BY_ID)
def read_graph_neighbours(record: NamedDocument, access: Reading) -> list[Neighbour]:
    """Its team, channel, project, authors, topics, names, links and attachments, and the closest related documents."""
    return views.neighbours(access, record)
