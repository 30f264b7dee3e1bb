"""For an admin: the generations, and the operations that change, audit and repair them."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import GenerationState as State
from rag_ingest_dagster.engine import tracking
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.health.generations import latest_operations, list_generations
from rag_ingest_dagster.health.status import dagster_url
from rag_ingest_dagster.indexing.generations import choice
from rag_ingest_dagster.indexing.generations.build import configured_build
from rag_ingest_dagster.indexing.generations.progress import ReindexState, progress_of, reindex_state, resume_options
from rag_ingest_dagster.searching.requests import Name
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.access_log import OperationName
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.routes.given import Admin, Background, refusals
from rag_ingest_dagster.web.shapes import GenerationState, Problem, shape_of

router = APIRouter()

_CONFLICT: dict[int | str, dict[str, Any]] = {
    409: {"model": Problem, "description": "Another operation is under way, or there is nothing to do this to."}
}
_WITH_BODY = _CONFLICT | refusals(400, 413)
_Flag = Annotated[bool, Field(strict=True)]


class _Request(BaseModel):
    # A misspelt `swap` must not quietly move the alias.
    model_config = ConfigDict(extra="forbid")


class ReindexRequest(_Request):
    model: Name | None = Field(
        default=None, description="By default RAG_EMBED_MODEL if it is set, else the live model."
    )
    chunk_tokens: int | None = Field(default=None, ge=16, le=8192, strict=True)
    swap: _Flag = Field(default=True, description="False leaves the new generation ready to be promoted.")
    force: _Flag = Field(default=False, description="Swap even if retrieval got worse.")
    resume: _Flag = Field(
        default=False, description="Go on with the last one, as it was asked for, but without `force`."
    )


class GenerationRequest(_Request):
    generation: Name | None = Field(
        default=None, description="By default the one that waits; for a rollback, the previous."
    )


class PromoteRequest(GenerationRequest):
    force: _Flag = Field(default=False, description="Take one that was held back.")


class OperationState(BaseModel):
    id: str
    name: OperationName
    state: tracking.State
    actor: str
    generation: str | None
    stage: str | None
    done: int = Field(description="Of the stage's `total`.")
    total: int
    percent: int = Field(description="Of the whole operation.")
    outcome: str | None
    run_id: str | None = Field(description="Of its Dagster run. A command has only the runs that it starts.")
    started_at: str
    ended_at: str | None


Reindex: Any = shape_of(
    ReindexState, "Reindex", {"state": "`queued`, `running`, `ready`, `held`, `failed`, `terminated` or `interrupted`."}
)


class Build(BaseModel):
    model: str
    chunk_tokens: int


class Operations(BaseModel):
    latest: list[OperationState] = Field(description="The last of each kind, newest first.")
    reindex: Reindex | None = Field(description="One that is under way, or has left something to do.")
    next_build: Build | None = Field(description="What a reindex builds unless told otherwise.")
    dagster: str | None = Field(description="The address of Dagster's UI.")


def _state(ledger: Ledger, operation: tracking.Operation) -> OperationState:
    times = {"started_at": to_iso(operation.started_at), "ended_at": operation.ended_at and to_iso(operation.ended_at)}
    return OperationState.model_validate(vars(operation) | vars(progress_of(ledger, operation)) | times)


@router.get("/generations")
def read_generations(access: Admin) -> list[GenerationState]:
    """For an admin."""
    return [GenerationState(**generation) for generation in list_generations(access.services.ledger)]


@router.get("/operations")
def read_operations(access: Admin) -> Operations:
    """For an admin: the progress or outcome of each, whether the API, a command or Dagster started it."""
    services, ledger = access.services, access.services.ledger
    live, reindex = ledger.generations.live(), reindex_state(ledger)
    build = configured_build(services, live) if live else None
    return Operations(
        latest=[_state(ledger, each) for each in latest_operations(ledger)],
        reindex=Reindex(**asdict(reindex)) if reindex else None,
        next_build=Build(model=build[0], chunk_tokens=build[1]) if build else None,
        dagster=dagster_url(services.settings),
    )


def _start(
    access: Access, worker: Worker, name: OperationName, choose: Callable[[], dict[str, Any]] = dict
) -> OperationState:
    """`choose` gives the options, so that what cannot work is refused at once and leaves no failed run."""
    ledger = access.services.ledger
    with ledger.write():
        try:
            tracking.refuse_if_busy(ledger)
            options = choose()
        except SetupError as error:
            raise Refusal(409, str(error)) from None
        operation = tracking.request(ledger, name, options, access.actor)
    worker.wake()
    return _state(ledger, operation)


@router.post("/operations/reindex", status_code=202, responses=_WITH_BODY)
def start_a_reindex(access: Admin, worker: Background, asked: ReindexRequest | None = None) -> OperationState:
    """For an admin: builds a new generation, checks it, and gives it the alias. Another that waits is dropped."""
    ledger, given = access.services.ledger, asked or ReindexRequest()
    options = given.model_dump(exclude_defaults=True, exclude={"resume"})

    def choose() -> dict[str, Any]:
        if not given.resume:
            return options
        if not reindex_state(ledger):
            raise SetupError("there is no reindex to resume")
        return resume_options(ledger) | options

    return _start(access, worker, "reindex", choose)


@router.post("/operations/promote", status_code=202, responses=_WITH_BODY)
def start_a_promotion(access: Admin, worker: Background, asked: PromoteRequest | None = None) -> OperationState:
    """For an admin: gives the alias to the generation that a reindex left ready, or held back."""
    given = asked or PromoteRequest()

    def choose() -> dict[str, Any]:
        generation = choice.to_promote(access.services.ledger, given.generation)
        if generation.state == State.HELD and not given.force:
            raise SetupError(f"{generation.name} is {generation.note}")
        return {"generation": generation.name, "force": given.force}

    return _start(access, worker, "promote", choose)


@router.post("/operations/rollback", status_code=202, responses=_WITH_BODY)
def start_a_rollback(access: Admin, worker: Background, asked: GenerationRequest | None = None) -> OperationState:
    """For an admin: catches a retired generation up, and gives it the alias back."""
    ledger, name = access.services.ledger, asked.generation if asked else None
    return _start(access, worker, "rollback", lambda: {"generation": choice.to_roll_back_to(ledger, name).name})


@router.post("/operations/discard", status_code=202, responses=_WITH_BODY)
def start_a_discard(access: Admin, worker: Background, asked: GenerationRequest | None = None) -> OperationState:
    """For an admin: drops a generation that is not live, or the record of a reindex that failed before it had one."""

    def choose() -> dict[str, Any]:
        generation = choice.to_discard(access.services.ledger, asked.generation if asked else None)
        return {"generation": generation.name} if generation else {}

    return _start(access, worker, "discard", choose)


@router.post("/operations/audit", status_code=202, responses=_CONFLICT)
def start_an_audit(access: Admin, worker: Background) -> OperationState:
    """For an admin: compares all of Milvus and the graph with the ledger. It only reports."""
    return _start(access, worker, "audit")


@router.post("/operations/repair", status_code=202, responses=_CONFLICT)
def start_a_repair(access: Admin, worker: Background) -> OperationState:
    """For an admin: audits, and mends what differs."""
    return _start(access, worker, "repair")
