"""Requests to a model that is served over HTTP: its key, retries and rate limits."""

import random
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from itertools import count
from threading import BoundedSemaphore
from typing import Any, NamedTuple

import httpx

from rag_ingest_dagster.domain.deadlines import allowed, gave_up_on, timeout
from rag_ingest_dagster.domain.errors import SetupError, SuspectInputError, TransientError
from rag_ingest_dagster.embedding.lazy import Lazy
from rag_ingest_dagster.logs import log

FIRST_PAUSE_SECONDS = 0.5
# One absurd Retry-After must not silence a long-lived process for good.
_LONGEST_HOLD_SECONDS = 3600
_REFUSED = (400, 413, 422)
# The server took the request and failed on it. TEI answers 424 when its model does.
_FAILED = (500, 424)
_BUSY = (408, 409, 429)
_AZURE_OPENAI = re.compile(r"\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)$")


@dataclass(frozen=True)
class Patience:
    attempts: int
    longest_pause: float
    timeout: httpx.Timeout


FOR_INGEST = Patience(6, 120, httpx.Timeout(120, connect=10))
FOR_SEARCH = Patience(2, 2, httpx.Timeout(20, connect=3))
"""Someone is waiting, and a search can go on without the model."""


class Form(NamedTuple):
    """A body that is sent as a form, and not as JSON."""

    data: dict[str, str]
    files: dict[str, tuple[str, bytes, str]]


Body = dict[str, Any] | Form


class RefusedError(Exception):
    """The endpoint will not take this request as it is."""


class Remote:
    """Errors never quote the endpoint's reply, which may quote a text, nor its URL, which may hold a password.

    They name its settings instead: `prefix` with `_URL` or `_API_KEY`.
    """

    def __init__(self, prefix: str, url: str | None, key: str | None, key_header: str | None, concurrency: int) -> None:
        self._prefix = prefix
        self.url = _address(url, prefix)
        self._headers = _credentials((key or "").strip(), key_header, self.url.host, prefix)
        self._client = Lazy(httpx.Client, per_process=True)
        self._slots = Lazy(lambda: BoundedSemaphore(concurrency), per_process=True)
        self._resume_at = 0.0

    def post(self, path: str, body: Body, patience: Patience) -> httpx.Response:
        """The caller judges any status that is no outage, no refusal of the request and none of the key."""
        response = self.send("POST", path, body, patience)
        if response.status_code in _REFUSED:
            raise RefusedError(f"HTTP {response.status_code}")
        if response.status_code in (401, 403):
            raise SetupError(f"{self._prefix}_URL does not accept {self._prefix}_API_KEY (HTTP {response.status_code})")
        return response

    def send(self, method: str, path: str, body: Body | None, patience: Patience) -> httpx.Response:
        failed_before, end = False, time.monotonic() + allowed()
        for attempt in count(1):
            pause = FIRST_PAUSE_SECONDS * 2 ** (attempt - 1) * random.uniform(0.75, 1.25)
            try:
                response = self._send_once(method, path, body, patience, end)
            except httpx.RequestError as error:
                cause = type(error).__name__
            else:
                cause = f"HTTP {response.status_code}"
                if response.status_code in _FAILED and "Retry-After" not in response.headers:
                    if failed_before:
                        raise SuspectInputError(f"the endpoint at {self._prefix}_URL fails on the request ({cause})")
                    # The caller finds a bad text by halving, so this is brief and holds no other request back.
                    failed_before = True
                    time.sleep(FIRST_PAUSE_SECONDS / 2)
                    continue
                if response.status_code not in (*_BUSY, *_FAILED) and response.status_code < 500:
                    return response
                pause = max(pause, min(_retry_after(response), _LONGEST_HOLD_SECONDS))
            if attempt >= patience.attempts or time.monotonic() + pause >= end:
                break
            log("endpoint.retrying", at=f"{self._prefix}_URL", cause=cause, attempt=attempt, seconds=round(pause, 1))
            # A rate limit is the account's, so every worker holds back.
            self._resume_at = max(self._resume_at, time.monotonic() + pause)
        raise TransientError(f"the endpoint at {self._prefix}_URL is away ({cause})")

    def _send_once(self, method: str, path: str, body: Body | None, patience: Patience, end: float) -> httpx.Response:
        while True:
            if not (slots := self._slots()).acquire(timeout=timeout()):
                raise gave_up_on(f"the endpoint at {self._prefix}_URL")
            try:
                if (remaining := self._resume_at - time.monotonic()) <= 0:
                    url = self.url.copy_with(path=path)
                    left = max(end - time.monotonic(), 0.1)
                    limits = httpx.Timeout(**{k: v and min(v, left) for k, v in patience.timeout.as_dict().items()})
                    content: dict[str, Any] = body._asdict() if isinstance(body, Form) else {"json": body}
                    return self._client().request(method, url, **content, headers=self._headers, timeout=limits)
            finally:
                slots.release()
            if remaining > patience.longest_pause:
                raise TransientError(f"the endpoint at {self._prefix}_URL takes no requests for {remaining:.0f} s")
            time.sleep(remaining)


def _address(text: str | None, prefix: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL((text or "").strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    raise SetupError(f"set {prefix}_URL to the endpoint's base address, such as http://localhost:8080/v1")


def _credentials(key: str, header: str | None, host: str, prefix: str) -> dict[str, str]:
    if not key:
        return {}
    if not (key.isascii() and key.isprintable()):
        raise SetupError(f"{prefix}_API_KEY holds a character that a header cannot carry")
    # Azure takes a resource's key in a header of its own, and an Entra ID token, which is a JWT, as a bearer token.
    header = header or ("api-key" if _AZURE_OPENAI.search(host) and key.count(".") != 2 else "Authorization")
    return {header: f"Bearer {key}" if header.lower() == "authorization" else key}


def _retry_after(response: httpx.Response) -> float:
    """The header holds seconds or a date."""
    value = response.headers.get("Retry-After", "")
    try:
        return float(value)
    except ValueError:
        date = parsedate_tz(value)
        return mktime_tz(date) - time.time() if date else 0
