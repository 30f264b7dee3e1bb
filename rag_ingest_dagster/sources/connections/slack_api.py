"""Requests to Slack, with its rate limits heeded and its errors sorted by who has to act."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPException
from typing import Any

import httpx
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.web import SlackResponse

from rag_ingest_dagster.domain.errors import TerminalError, TransientError
from rag_ingest_dagster.sources.connections.protocol import Link, RevokedError, UnreadableChannelError
from rag_ingest_dagster.sources.exports.records import object_in, text_in
from rag_ingest_dagster.sources.exports.slack_records import Record

NOT_INVITED = "the app is not in it; in Slack, type /invite there and choose the app"
UNSEEN = "the app cannot see it; it is deleted, or private and the app is not in it"

QUIET = logging.Logger("slack", logging.CRITICAL + 1)
"""For the libraries, whose own lines would quote messages."""

_TIMEOUT = 30
_REDIRECTS = 5
_USUAL_WAIT = 30.0
_UNREADABLE = {
    "not_in_channel": NOT_INVITED,
    "channel_not_found": UNSEEN,
    "channel_is_limited_access": "an administrator has limited who may read it",
    "ekm_access_denied": "an administrator has withdrawn its encryption key",
    "access_denied": "an administrator has limited who may read it",
}
_REFUSALS = {
    *("invalid_auth", "not_authed", "account_inactive", "token_revoked", "token_expired", "not_allowed_token_type"),
    *("missing_scope", "team_access_not_granted", "accesslimited"),
}
_GONE = {
    *("user_not_found", "user_not_visible", "thread_not_found"),
    *("file_not_found", "file_deleted", "not_visible", "access_denied"),
}


class GoneError(TransientError):
    """The user, thread or file that was asked for is not to be had."""


class SlackApi:
    def __init__(self, link: Link) -> None:
        self._link, self._url = link, httpx.URL(link.url or WebClient.BASE_URL)
        # The workspace's own address, which `import slack` takes, has the API too.
        base = self._url.join("/api/") if self._url.path == "/" else self._url
        self._client = WebClient(link.token, f"{str(base).rstrip('/')}/", _TIMEOUT, logger=QUIET, retry_handlers=[])
        # Left to urllib, which also heeds NO_PROXY.
        self._client.proxy = None
        self._files = httpx.Client(headers={"Authorization": f"Bearer {self._client.token}"}, timeout=_TIMEOUT)

    def call(self, method: str, **params: Any) -> SlackResponse:
        while True:
            given = {name: value for name, value in params.items() if value is not None}
            try:
                return self._client.api_call(method, params=given)
            except SlackApiError as error:
                refusal = error.response
            except (OSError, HTTPException, SlackClientError, ValueError, AttributeError) as error:
                raise TransientError(f"{self._url.host} gives no answer to {method} ({type(error).__name__})") from None
            if refusal.status_code != httpx.codes.TOO_MANY_REQUESTS:
                raise _error(method, refusal, "app token" if "token" in params else "bot token")
            self._wait(refusal.headers)

    def _wait(self, headers: Any) -> None:
        seconds = _USUAL_WAIT
        with suppress(ValueError):
            seconds = float(header(headers, "retry-after") or "")
        self._link.wait(seconds)

    def pages(self, method: str, key: str, **params: Any) -> Iterator[tuple[list[Any], SlackResponse]]:
        """Each page's list of that key, and its whole answer. A page may be short or empty, and yet not the last."""
        cursor = None
        while True:
            answer = self.call(method, cursor=cursor, **params)
            following = text_in(object_in(answer.get("response_metadata")).get("next_cursor")) or None
            if not isinstance(found := answer.get(key), list) or (following and following == cursor):
                raise TransientError(f"Slack's answer to {method} makes no sense")
            yield found, answer
            if not (cursor := following):
                if answer.get("has_more"):
                    raise TransientError(f"Slack's answer to {method} is partial")
                return

    def listed(self, method: str, key: str, **params: Any) -> Iterator[Any]:
        for found, _ in self.pages(method, key, **params):
            yield from found

    def one(self, method: str, key: str, **params: Any) -> Record:
        if not (found := object_in(self.call(method, **params).get(key))).get("id"):
            raise TransientError(f"Slack's answer to {method} makes no sense")
        return found

    def socket_address(self) -> str:
        return text_in(self.call("apps.connections.open", token=(self._link.app_token or "").strip()).get("url"))

    def download(self, address: str) -> Iterator[bytes]:
        """Redirects are followed here, so that each host is checked before it gets the token."""
        redirects = 0
        try:
            url = httpx.URL(address)
            while self._is_own(url) and redirects <= _REDIRECTS:
                with self._files.stream("GET", url) as answer:
                    if answer.status_code == httpx.codes.OK:
                        yield from answer.iter_bytes()
                        return
                if answer.status_code == httpx.codes.TOO_MANY_REQUESTS:
                    self._wait(answer.headers)
                elif answer.is_server_error:
                    raise TransientError(f"Slack answers a download with HTTP {answer.status_code}")
                # To whoever may not have a file, Slack gives its page for signing in, as if that were the file.
                elif answer.next_request and "redir" not in answer.next_request.url.params:
                    url, redirects = answer.next_request.url, redirects + 1
                else:
                    raise TerminalError(f"Slack does not give the app this file (HTTP {answer.status_code})")
        except httpx.InvalidURL:
            raise TerminalError("Slack gives no address for this file") from None
        except httpx.HTTPError as error:
            raise TransientError(f"a download from Slack broke off ({type(error).__name__})") from None
        raise TerminalError("the file is not at Slack's own hosts")

    def _is_own(self, url: httpx.URL) -> bool:
        home = "slack.com" if self._url.host.endswith(".slack.com") else self._url.host
        return (url.scheme, url.port) == (self._url.scheme, self._url.port) and f".{url.host}".endswith(f".{home}")

    def close(self) -> None:
        self._files.close()


def header(headers: Any, name: str) -> str | None:
    return next((str(value) for key, value in headers.items() if key.lower() == name), None)


def _error(method: str, refusal: SlackResponse, credential: str) -> Exception:
    said = object_in(refusal.data)
    code = text_in(said.get("error"))
    if code == "missing_scope":
        return RevokedError(f"the {credential} lacks the scope {text_in(said.get('needed'))}")
    if code in _REFUSALS:
        return RevokedError(f"Slack refuses the {credential} ({code})")
    if code in _UNREADABLE and method.startswith("conversations."):
        return UnreadableChannelError(_UNREADABLE[code])
    # For a body that is no JSON, the library puts a part of it there.
    reason = code if code.isidentifier() else f"HTTP {refusal.status_code}, and not as its API does"
    return (GoneError if code in _GONE else TransientError)(f"Slack answers {method} with {reason}")
