"""How a refusal looks: `{detail, field}`, and never a value that the caller sent or a traceback."""

import logging
from collections.abc import Mapping

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException as FrameworkError

from rag_ingest_dagster.domain.errors import IngestError, TerminalError
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.health.dead_letters import AmbiguousLetterError, UnknownLetterError
from rag_ingest_dagster.logs import log

_RETRY_SECONDS = 5
_MAX_FIELD_CHARACTERS = 100


class Refusal(HTTPException):
    def __init__(
        self, status: int, detail: str, field: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status, detail, headers)
        self.field = field


def answer_to(error: Exception) -> JSONResponse:
    refusal = as_refusal(error)
    body = {"detail": storable(str(refusal.detail)), "field": refusal.field}
    return JSONResponse(body, refusal.status_code, refusal.headers)


def as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, FrameworkError):
        return Refusal(error.status_code, error.detail, headers=error.headers)
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        if problem["type"] == "json_invalid":
            return Refusal(422, f"body: broken JSON at character {problem['loc'][-1]}", "body")
        field = storable(".".join(map(str, problem["loc"][1:] or problem["loc"])))[:_MAX_FIELD_CHARACTERS]
        return Refusal(422, f"{field}: {problem['msg'].removeprefix('Value error, ')}", field)
    if isinstance(error, UnknownLetterError | AmbiguousLetterError):
        return Refusal(404 if isinstance(error, UnknownLetterError) else 409, f"id: {error}", "id")
    if isinstance(error, TerminalError):
        return Refusal(422, str(error))
    if isinstance(error, IngestError):
        return Refusal(503, str(error), headers={"Retry-After": str(_RETRY_SECONDS)})
    log("request_failed", logging.ERROR, error=error)
    return Refusal(500, "the request failed unexpectedly; the log has the cause")


def answer_errors(app: FastAPI) -> None:
    async def handle(_: Request, error: Exception) -> JSONResponse:
        return answer_to(error)

    for kind in (FrameworkError, RequestValidationError, IngestError):
        app.add_exception_handler(kind, handle)
