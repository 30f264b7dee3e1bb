"""The client of an OpenAI-style chat endpoint, for answers and for profiles. The model is given no tools.

Errors name neither the URL nor anything in the response: the one may hold a password, the other may quote the prompt.
"""

import json
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import httpx
from pydantic import SecretStr

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.settings import MIB, Settings, revealed

_ROUTE = "/chat/completions"
_BAD_REQUEST = (400, 422)
_ADVICE = {
    400: "check {0}_MODEL, or lower {0}_SAMPLE_CHARS",
    401: "check {0}_API_KEY",
    403: "check {0}_API_KEY",
    404: "check {0}_URL and {0}_MODEL",
    413: "lower {0}_SAMPLE_CHARS",
}


class ChatError(SetupError):
    """The endpoint gave no whole answer."""


@dataclass(frozen=True)
class ChatEndpoint:
    purpose: str
    """`chat` or `profile`, as in the names of its settings."""
    url: SecretStr | None
    model: str | None
    api_key: SecretStr | None
    timeout_seconds: float

    @classmethod
    def of(cls, settings: Settings, purpose: str) -> "ChatEndpoint":
        names = ("url", "model", "api_key", "timeout_seconds")
        return cls(purpose, *(getattr(settings, f"{purpose}_{name}") for name in names))

    def complete(self, prompt: str, **tuning: Any) -> str:
        return "".join(self.pieces([{"role": "user", "content": prompt}], **tuning))

    def pieces(
        self, messages: Sequence[Mapping[str, str]], *, stream: bool = False, **tuning: Any
    ) -> Generator[str, None, None]:
        """The model's answer, as it comes. `tuning` has further fields of the request, such as `max_tokens`."""
        prefix = f"RAG_{self.purpose.upper()}"
        if not (base := revealed(self.url)):
            raise self._error(f"is not set; set {prefix}_URL")
        fields = {"messages": messages, "model": self.model, "stream": stream}
        request = {name: value for name, value in fields.items() if value}
        headers = {"Authorization": f"Bearer {key.strip()}"} if (key := revealed(self.api_key)) else {}
        deadline = time.monotonic() + self.timeout_seconds
        try:
            url = httpx.URL(base.strip())
            url = url.copy_with(path=url.path.rstrip("/").removesuffix(_ROUTE) + _ROUTE)
            # Each of the tuning fields is refused by some server or model.
            for body in (request | {"temperature": 0, **tuning}, request):
                with httpx.stream("POST", url, json=body, headers=headers, timeout=self.timeout_seconds) as response:
                    if (status := response.status_code) == 200:
                        yield from self._read(response, deadline)
                        return
                if status not in _BAD_REQUEST:
                    break
        except httpx.TimeoutException:
            raise self._error(f"took over {self.timeout_seconds:g} s; raise {prefix}_TIMEOUT_SECONDS") from None
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.LocalProtocolError, UnicodeError):
            raise ChatError(f"{prefix}_URL or {prefix}_API_KEY is malformed") from None
        except httpx.HTTPError as error:
            raise self._error(f"failed ({type(error).__name__}); check {prefix}_URL") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise self._error(f"gave what is not a chat completion; check {prefix}_URL") from None
        advice = f"; {_ADVICE[status].format(prefix)}" if status in _ADVICE else ""
        raise self._error(f"answered HTTP {status}{advice}")

    def _read(self, response: httpx.Response, deadline: float) -> Iterator[str]:
        """A server may give a whole completion though a stream was asked for."""
        is_stream = response.headers.get("Content-Type", "").startswith("text/event-stream")
        unread, has_ended = b"", False
        for part in response.iter_bytes():
            unread += part
            if len(unread) > MIB:
                raise self._error("gave an answer of over 1 MiB")
            # httpx times each read alone, so an answer that trickles in would never time out.
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("")
            *lines, unread = unread.split(b"\n") if is_stream else [unread]
            for data in (line[5:].strip() for line in lines if line.startswith(b"data:")):
                if data == b"[DONE]":
                    return
                for choice in json.loads(data)["choices"][:1]:
                    has_ended = has_ended or bool(choice.get("finish_reason"))
                    yield _text((choice.get("delta") or {}).get("content") or "")
        if not is_stream:
            yield _text(json.loads(unread)["choices"][0]["message"]["content"])
        elif not has_ended and b"[DONE]" not in unread:
            raise self._error("broke off its answer")

    def _error(self, what: str) -> ChatError:
        return ChatError(f"the {self.purpose} endpoint {what}")


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
