"""One question to an OpenAI-compatible chat endpoint.

Errors name neither the URL nor anything in the response: the one may hold a password, the other may quote the prompt.
"""

import json
import time
from typing import Any

import httpx

from rag_ingest_dagster.settings import MIB, Settings, revealed
from rag_ingest_dagster.text.profiles.profile import ProfileError

_ROUTE = "/chat/completions"
_TUNING = {"temperature": 0, "max_tokens": 2000, "response_format": {"type": "json_object"}}
_BAD_REQUEST = (400, 422)
_ADVICE = {
    400: "check RAG_PROFILE_MODEL, or lower RAG_PROFILE_SAMPLE_CHARS",
    401: "check RAG_PROFILE_API_KEY",
    403: "check RAG_PROFILE_API_KEY",
    404: "check RAG_PROFILE_URL and RAG_PROFILE_MODEL",
    413: "lower RAG_PROFILE_SAMPLE_CHARS",
}


def ask(prompt: str, settings: Settings) -> str:
    request: dict[str, Any] = {"messages": [{"role": "user", "content": prompt}]}
    if settings.profile_model:
        request["model"] = settings.profile_model
    status, body = _post(request | _TUNING, settings)
    if status in _BAD_REQUEST:
        # Each of the tuning fields is refused by some server or model.
        status, body = _post(request, settings)
    if status != 200:
        advice = f"; {_ADVICE[status]}" if status in _ADVICE else ""
        raise ProfileError(f"the profile endpoint answered HTTP {status}{advice}")
    try:
        content = json.loads(body)["choices"][0]["message"]["content"]
        return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ProfileError("the profile endpoint's answer is not a chat completion; check RAG_PROFILE_URL") from None


def _post(request: dict[str, Any], settings: Settings) -> tuple[int, bytes]:
    if not (base := revealed(settings.profile_url)):
        raise ProfileError("no profile endpoint is set; set RAG_PROFILE_URL")
    key, timeout = revealed(settings.profile_api_key), settings.profile_timeout_seconds
    headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
    too_slow = f"the profile endpoint took over {timeout:g} s; raise RAG_PROFILE_TIMEOUT_SECONDS"
    deadline = time.monotonic() + timeout
    try:
        url = httpx.URL(base.strip())
        url = url.copy_with(path=url.path.rstrip("/").removesuffix(_ROUTE) + _ROUTE)
        with httpx.stream("POST", url, json=request, headers=headers, timeout=timeout) as response:
            body = bytearray()
            for part in response.iter_bytes():
                body += part
                if len(body) > MIB:
                    raise ProfileError("the profile endpoint's answer is over 1 MiB")
                # httpx times each read alone, so an answer that trickles in would never time out.
                if time.monotonic() > deadline:
                    raise ProfileError(too_slow)
            return response.status_code, bytes(body)
    except httpx.TimeoutException:
        raise ProfileError(too_slow) from None
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.LocalProtocolError, UnicodeError):
        raise ProfileError("RAG_PROFILE_URL or RAG_PROFILE_API_KEY is malformed") from None
    except httpx.HTTPError as error:
        raise ProfileError(f"the profile endpoint failed ({type(error).__name__}); check RAG_PROFILE_URL") from None
