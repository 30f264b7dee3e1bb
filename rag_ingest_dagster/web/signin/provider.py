"""The OpenID Connect provider: its code flow, and the check of what it has signed.

Only copies of the provider's answers are kept in memory, so any process can take any request.
"""

import logging
import secrets
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import OAuth2Client
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import BadSignatureError, InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import Settings, revealed

_TIMEOUT_SECONDS = 5
_FRESH_SECONDS = 300
# So long the last keys serve while the provider is away.
_STALE_SECONDS = 3600
# Anybody can send a token with an unknown key, and must not make us ask the provider each time.
_PAUSE_SECONDS = 5
_SKEW_SECONDS = 5
_SIGNATURES = JWSRegistry(
    algorithms=[*(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA", "Ed25519"],
    strict_check_header=False,
)

Claims = Mapping[str, Any]


class Invalid(Exception):
    """A token that the provider did not sign, for us and for now. Its message quotes nothing of the token."""


class Attempt(NamedTuple):
    """The secrets of one sign-in, which its browser keeps until it is back from the provider."""

    state: str
    nonce: str
    verifier: str

    @classmethod
    def new(cls) -> "Attempt":
        return cls(*(secrets.token_urlsafe(32) for _ in cls._fields))


class _Published(NamedTuple):
    metadata: Claims
    keys: KeySet
    read_at: float


@contextmanager
def _asking(what: str) -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, AuthlibBaseError, JoseError, ValueError, KeyError, TypeError) as error:
        # Such as `invalid_client`, which tells an operator what to mend.
        code = str(getattr(error, "error", None) or type(error).__name__)[:60]
        log("provider_failed", logging.WARNING, asked_for=what, cause=code)
        raise TransientError(f"the sign-in provider did not give {what} ({code}); check RAG_OIDC_*") from None


def _get(url: str, **headers: str) -> httpx2.Response:
    return httpx2.get(url, headers=headers, timeout=_TIMEOUT_SECONDS)


class Provider:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._issuer = settings, str(settings.oidc_issuer).rstrip("/")
        self._lock, self._tried_at = threading.Lock(), float("-inf")
        self._last: _Published | None = None
        self._failure = ""
        self._user_info = lru_cache(maxsize=4096)(self._ask_for_user_info)

    def authorization_url(self, attempt: Attempt, back_to: str) -> str:
        metadata = self.published().metadata
        with _asking("its address for signing in"), self._client(metadata, back_to) as client:
            endpoint = metadata["authorization_endpoint"]
            return client.create_authorization_url(endpoint, attempt.state, attempt.verifier, nonce=attempt.nonce)[0]

    def redeem(self, code: str, attempt: Attempt, back_to: str) -> Claims:
        """Gives what the provider says of whoever has signed in."""
        metadata = self.published().metadata
        with _asking("a valid ID token"), self._client(metadata, back_to) as client:
            given = client.fetch_token(metadata["token_endpoint"], code=code, code_verifier=attempt.verifier)
            token, access_token = self._signed(given["id_token"]), given["access_token"]
            expected = {"client_id": client.client_id, "nonce": attempt.nonce, "access_token": access_token}
            issuer: Any = {"iss": {"essential": True, "value": metadata["issuer"]}}
            CodeIDToken(token.claims, token.header, issuer, expected).validate(leeway=60)
        return self._with_address(token.claims, access_token)

    def check(self, access_token: str, audiences: list[str]) -> Claims:
        """Gives what the provider says of an access token's holder."""
        try:
            claims = self._signed(access_token).claims
            jwt.JWTClaimsRegistry(
                leeway=_SKEW_SECONDS,
                iss={"essential": True, "value": self.published().metadata["issuer"]},
                aud={"essential": True, "values": audiences},
                exp={"essential": True},
                sub={"essential": True},
            ).validate(claims)
        except (JoseError, ValueError, TypeError) as error:
            claim = getattr(error, "claim", None)
            raise Invalid(f"its `{claim}` is wrong or missing" if claim else "the provider did not sign it") from None
        return self._with_address(claims, access_token)

    def published(self, seconds: float = _FRESH_SECONDS) -> _Published:
        """Its metadata and keys, read again if they are older than that."""

        def within(age: float) -> _Published | None:
            return self._last if self._last and time.monotonic() - self._last.read_at < age else None

        if fresh := within(seconds):
            return fresh
        with self._lock:
            if time.monotonic() - self._tried_at >= _PAUSE_SECONDS:
                try:
                    self._last = self._read()
                except TransientError as error:
                    self._failure = str(error)
                self._tried_at = time.monotonic()
        if last := within(_STALE_SECONDS):
            return last
        raise TransientError(self._failure)

    def _read(self) -> _Published:
        with _asking("its metadata and keys"):
            metadata = _get(f"{self._issuer}/.well-known/openid-configuration").raise_for_status().json()
            if str(metadata["issuer"]).rstrip("/") != self._issuer:
                raise AuthlibBaseError("it names another issuer")
            keys = KeySet.import_key_set(_get(metadata["jwks_uri"]).raise_for_status().json())
        return _Published(metadata, keys, time.monotonic())

    def _signed(self, token: str) -> jwt.Token:
        try:
            return jwt.decode(token, self.published().keys, registry=_SIGNATURES)
        except (InvalidKeyIdError, BadSignatureError):
            # The provider may have a new key.
            return jwt.decode(token, self.published(0).keys, registry=_SIGNATURES)

    def _client(self, metadata: Claims, back_to: str) -> OAuth2Client:
        secret = revealed(self._settings.oidc_client_secret)
        takes_basic = "client_secret_basic" in metadata.get(
            "token_endpoint_auth_methods_supported", "client_secret_basic"
        )
        return OAuth2Client(
            self._settings.oidc_client_id,
            secret,
            "none" if not secret else "client_secret_basic" if takes_basic else "client_secret_post",
            scope="openid email profile",
            redirect_uri=back_to,
            code_challenge_method="S256",
            timeout=_TIMEOUT_SECONDS,
        )

    def _with_address(self, claims: Claims, access_token: str) -> Claims:
        """Many providers leave the address out of their tokens, and give it at their UserInfo endpoint."""
        if "email" in claims and ("email_verified" in claims or "xms_edov" in claims):
            return claims
        told = self._user_info(access_token, int(time.monotonic() // _FRESH_SECONDS))
        # Not merged, or one answer's `email_verified` could vouch for the other's address.
        return told if told.get("sub") == claims["sub"] else {}

    def _ask_for_user_info(self, access_token: str, _period: int) -> Claims:
        if not (endpoint := self.published().metadata.get("userinfo_endpoint")):
            return {}
        with _asking("the user's address"):
            answer = _get(endpoint, Authorization=f"Bearer {access_token}")
            return {} if answer.status_code in (400, 401, 403) else dict(answer.raise_for_status().json())
