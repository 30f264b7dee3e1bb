"""Sends one request until it is answered. It does no I/O itself, so the plain and the async client share it."""

import math
import random
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx

from rag_ingest_client.errors import (
    AuthenticationError,
    ForbiddenError,
    InvalidRequestError,
    NotFoundError,
    RagIngestError,
    UnavailableError,
)

T = TypeVar("T")
Steps = Generator[dict[str, Any] | float, Any, T]
"""Yields the arguments of a request, and is sent its response or error; or yields the seconds to wait."""

_FIRST_WAIT_SECONDS = 0.5
_ERRORS: dict[int, type[RagIngestError]] = {
    401: AuthenticationError,
    403: ForbiddenError,
    404: NotFoundError,
    **dict.fromkeys([400, 409, 413, 422], InvalidRequestError),
    **dict.fromkeys([408, 429, 502, 503, 504], UnavailableError),
}
_NOT_OURS = "the answer is not from a rag-ingest API that has this route; check the URL and any proxy"


@dataclass(frozen=True)
class Retries:
    count: int
    max_wait: float

    def answered(self, read: Callable[[Any], T], **request: Any) -> Steps[T]:
        """The request must be safe to repeat, since a try that got no answer may still have been served."""
        left, pause = self.count, _FIRST_WAIT_SECONDS
        while True:
            answer = yield request
            if isinstance(answer, httpx.Response) and answer.is_success:
                try:
                    return read(answer.json())
                except (ValueError, TypeError, KeyError, AttributeError):
                    raise RagIngestError(_NOT_OURS, answer.status_code) from None
            error = _error_of(answer)
            # Coming back sooner than the server asked would not honour it, so a longer wait is left to the caller.
            if not isinstance(error, UnavailableError) or not left or (error.retry_after or 0) > self.max_wait:
                raise error from (answer if isinstance(answer, Exception) else None)
            # Spread out, so that many clients do not all come back at once.
            yield min(pause * random.uniform(0.5, 1), self.max_wait) if error.retry_after is None else error.retry_after
            left, pause = left - 1, pause * 2


def _error_of(answer: httpx.Response | httpx.RequestError) -> RagIngestError:
    if isinstance(answer, Exception):
        return UnavailableError(f"no answer from {answer.request.url.netloc.decode()}: {answer!r}")
    status, retry_after = answer.status_code, _seconds(answer.headers.get("Retry-After", ""))
    kind = _ERRORS.get(status, RagIngestError)
    with suppress(ValueError, TypeError, KeyError):
        problem = answer.json()
        if problem["field"] or status != 404:
            return kind(problem["detail"], status, problem["field"], retry_after)
    if status == 404 or answer.is_redirect:
        # Not `NotFoundError`, which a caller takes to mean that the document is gone.
        return RagIngestError(_NOT_OURS, status)
    return kind(f"{httpx.codes.get_reason_phrase(status) or 'Refused'}, perhaps by a proxy", status, None, retry_after)


def _seconds(retry_after: str) -> float | None:
    """The header has seconds or a date."""
    with suppress(ValueError):
        return None if math.isnan(seconds := float(retry_after)) else max(seconds, 0.0)
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(retry_after)
        return max((moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0.0)
    return None
