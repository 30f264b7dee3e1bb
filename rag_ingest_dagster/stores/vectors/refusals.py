"""What Milvus's errors mean. The codes are those of `pkg/util/merr/errors.go` in its source."""

import re

import grpc
from pymilvus import MilvusException
from pymilvus.grpc_gen.common_pb2 import CollectionNotExists, RateLimit

from rag_ingest_dagster.domain.errors import IngestError, SetupError, TransientError

AWAY = "Milvus does not answer; check that it is running, and RAG_MILVUS_URI"
ANSWERS = {
    *(grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED),
    *(grpc.StatusCode.RESOURCE_EXHAUSTED, grpc.StatusCode.DEADLINE_EXCEEDED),
}
"""The failures of gRPC that a new connection would not mend."""

_RATE_LIMITED = 8
_NO_COLLECTION = 100
_NOT_LOADED = (101, 103)
_NO_DATABASE = 800
_BAD_PARAMETER = 1100
_BAD_PARAMETER_ON_LITE = 6
_TOO_LARGE = 1102

_STARTING = "Milvus is starting or recovering; try again"
_NO_ROOM = "Milvus has reached its limit of collections or partitions; drop one that is not needed, or raise the limit"
_REASONS = {
    **dict.fromkeys((2, 106), _STARTING),
    3: "Milvus has too little memory for the collection; give it more, or release another collection",
    4: "Milvus has too many requests waiting; try again",
    7: "Milvus has reached its disk limit; make room",
    _RATE_LIMITED: "Milvus limits the rate of these requests; raise its quotaAndLimits",
    9: "Milvus denies this for now, as when its disk or memory quota is used up; see its quotaAndLimits",
    **dict.fromkeys((102, 250), _NO_ROOM),
}


def is_rate_limited(error: MilvusException) -> bool:
    return error.code == _RATE_LIMITED or error.compatible_code == RateLimit


def is_missing_collection(error: MilvusException) -> bool:
    """A 2.6 server describes a missing collection with code 0, and only the legacy code tells."""
    return error.code == _NO_COLLECTION or error.compatible_code == CollectionNotExists


def is_not_loaded(error: MilvusException) -> bool:
    return error.code in _NOT_LOADED


def is_bad_row(error: Exception, *, lite: bool) -> bool:
    return isinstance(error, MilvusException) and error.code == (_BAD_PARAMETER_ON_LITE if lite else _BAD_PARAMETER)


def is_too_large(error: Exception) -> bool:
    """Whether the request or its answer is over a size limit, so that fewer rows at a time would pass."""
    if failure := _grpc_failure(error):
        return failure.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in (failure.details() or "")
    return isinstance(error, MilvusException) and (error.code == _TOO_LARGE or "maxOutputSize" in error.message)


def is_bm25_without_words(error: MilvusException) -> bool:
    """Until April 2025 a server divided by the mean length of its texts, even if it had none."""
    return "Invalid sparse row: NaN" in error.message


def translated(error: Exception) -> IngestError:
    """Milvus's own words are left out, since they may quote a row or a password."""
    if failure := _grpc_failure(error):
        if failure.code() == grpc.StatusCode.UNAUTHENTICATED:
            return SetupError("Milvus refused the credentials; check RAG_MILVUS_TOKEN")
        if failure.code() == grpc.StatusCode.PERMISSION_DENIED:
            named = re.match(r"Privilege([A-Za-z]+):", failure.details() or "")
            privilege = f"the privilege {named[1]}" if named else "a privilege"
            return SetupError(f"the Milvus user lacks {privilege}; grant it to the user in RAG_MILVUS_TOKEN")
        return TransientError(f"{AWAY} ({failure.code().name})")
    if not isinstance(error, MilvusException):
        return TransientError(f"{AWAY} (no status)")
    if error.code == _NO_DATABASE or (error.message.startswith("database") and "not exist" in error.message):
        return SetupError("Milvus has no database of the name in RAG_MILVUS_DATABASE")
    unknown = f"Milvus failed a request with code {int(error.code or error.compatible_code)}; its log has the cause"
    return TransientError(_REASONS.get(error.code, unknown))


def _grpc_failure(error: BaseException | None) -> grpc.Call | None:
    seen = set()
    # pymilvus makes an error its own cause.
    while error is not None and id(error) not in seen:
        if isinstance(error, grpc.RpcError):
            return error
        seen.add(id(error))
        error = error.__cause__
    return None
