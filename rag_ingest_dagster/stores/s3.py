"""An S3 bucket, or a prefix in one, as an object store."""

import base64
import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from email import policy
from functools import partial
from typing import Any, BinaryIO

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from rag_ingest_dagster.domain.deadlines import waiting_for
from rag_ingest_dagster.domain.errors import SetupError, TerminalError, TransientError
from rag_ingest_dagster.domain.media import stays_inside
from rag_ingest_dagster.settings import MIB, Settings, revealed
from rag_ingest_dagster.stores.objects import MissingObjectError, ObjectInfo, UnreadableObjectError, key_bytes

_MAX_KEY_BYTES = 1024
_BAD_CREDENTIALS = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "AccessDenied", "403"}
_NO_SUCH_KEY = {"404", "NoSuchKey", "XMinioInvalidObjectName", "KeyTooLongError"}
# These have the status of a refusal, and pass by themselves.
_PASSING = {"RequestTimeout", "ExpiredToken", "TokenRefreshRequired", "RequestTimeTooSkewed", "KMS.ThrottlingException"}
_OWN_KEY = "; it may be encrypted with its owner's own key (SSE-C)"
# An answer to HEAD has no body, so its status stands for its code.
_CAUSES = {"400": _OWN_KEY, "InvalidRequest": _OWN_KEY, "InvalidObjectState": "; it is archived, so restore it"}


def _code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))


def _md5(source: BinaryIO) -> str:
    start, digest = source.tell(), hashlib.md5(usedforsecurity=False)
    while piece := source.read(MIB):
        digest.update(piece)
    source.seek(start)
    return base64.b64encode(digest.digest()).decode()


class S3Objects:
    def __init__(self, bucket: str, prefix: str, settings: Settings) -> None:
        self._bucket = bucket
        self._prefix = f"{prefix}/" if prefix else ""
        self.location = f"s3://{bucket}/{prefix}".rstrip("/")
        self._custom = bool(settings.s3_endpoint)
        # Many stores that speak S3 refuse boto3's newer checksums, or store their framing as part of the object.
        checksums = "when_required" if self._custom else None
        self._client = boto3.session.Session().client(
            "s3",
            endpoint_url=settings.s3_endpoint,
            region_name=settings.s3_region,
            aws_access_key_id=revealed(settings.s3_access_key),
            aws_secret_access_key=revealed(settings.s3_secret_key),
            config=Config(
                connect_timeout=3,
                read_timeout=20,
                retries={"total_max_attempts": 2, "mode": "standard"},
                s3={"addressing_style": "path" if self._custom else "auto"},
                request_checksum_calculation=checksums,
                response_checksum_validation=checksums,
            ),
        )

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except NoCredentialsError:
            raise SetupError(f"{self.location} needs RAG_S3_ACCESS_KEY and RAG_S3_SECRET_KEY") from None
        except ClientError as error:
            if _code(error) in _BAD_CREDENTIALS:
                raise SetupError(
                    f"{self.location} refuses access ({_code(error)}); check RAG_S3_ACCESS_KEY and RAG_S3_SECRET_KEY"
                ) from None
            raise TransientError(f"{self.location} answered {_code(error)}; does the bucket exist?") from None
        except BotoCoreError as error:
            raise TransientError(f"{self.location} cannot be reached ({type(error).__name__})") from None

    def _about(self, request: Any, key: str) -> dict[str, Any] | None:
        if not stays_inside(key) or len(key_bytes(self._prefix + key)) > _MAX_KEY_BYTES:
            return None
        with waiting_for(self.location), self._reaching():
            try:
                return request(Bucket=self._bucket, Key=self._prefix + key)
            except ClientError as error:
                code, status = _code(error), error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
                if code in _PASSING or not (code in _NO_SUCH_KEY or status in (400, 403)):
                    raise
            # A missing bucket or a bad password gives the same answer, and must not be blamed on one object.
            self._first("")
            if code in _NO_SUCH_KEY:
                return None
            reason = f"access to the object is refused ({code}){_CAUSES.get(code, '')}"
            try:
                listed = self._first(key)
            except ClientError as error:
                if _code(error) not in _NO_SUCH_KEY:
                    raise
                listed = None
            if listed and listed.key == key:
                raise UnreadableObjectError(reason, listed)
            # MinIO answers 400 also for a name that it would never store.
            if status == 400:
                return None
            raise TerminalError(reason)

    def _first(self, prefix: str) -> ObjectInfo | None:
        page = self._client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix + prefix, MaxKeys=1)
        return next(self._listed(page), None)

    def _listed(self, page: dict[str, Any]) -> Iterator[ObjectInfo]:
        for entry in page.get("Contents", []):
            yield ObjectInfo(entry["Key"].removeprefix(self._prefix), entry["Size"], entry["ETag"].strip('"'))

    def list(self, prefix: str = "", after: str = "") -> Iterator[ObjectInfo]:
        start = {"StartAfter": self._prefix + after} if after else {}
        with self._reaching():
            pages = self._client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix, **start):
                yield from self._listed(page)

    def head(self, key: str) -> ObjectInfo | None:
        if not (answer := self._about(self._client.head_object, key)):
            return None
        # S3 sends metadata that is not ASCII as RFC 2047 words, as mail does.
        metadata = {
            name.lower(): str(policy.default.header_factory("x", text)) for name, text in answer["Metadata"].items()
        }
        return ObjectInfo(key, answer["ContentLength"], answer["ETag"].strip('"'), answer.get("ContentType"), metadata)

    def open(self, key: str, start: int = 0) -> BinaryIO:
        request = partial(self._client.get_object, Range=f"bytes={start}-") if start else self._client.get_object
        if not (answer := self._about(request, key)):
            raise MissingObjectError(key)
        return io.BufferedReader(_Download(answer["Body"], self))

    def put(self, key: str, source: BinaryIO) -> None:
        if not stays_inside(key):
            raise TerminalError("the name leads out of the bucket")
        # The one checksum that every store knows. A bucket that locks its objects insists on one.
        checksum = {"ContentMD5": _md5(source)} if self._custom else {}
        # A large file may rightly take longer than a request's waits, and has the client's own timeouts.
        with waiting_for(self.location) if isinstance(source, io.BytesIO) else nullcontext(), self._reaching():
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=source, **checksum)

    def delete(self, key: str) -> None:
        self._about(self._client.delete_object, key)

    def key_of(self, bucket: str, key: str) -> str | None:
        return key.removeprefix(self._prefix) if bucket == self._bucket and key.startswith(self._prefix) else None


class _Download(io.RawIOBase):
    """A connection that breaks halfway is the store's fault too."""

    def __init__(self, body: Any, store: S3Objects) -> None:
        self._body = body
        self._store = store

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._store._reaching():
            data = self._body.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._body.close()
        super().close()
