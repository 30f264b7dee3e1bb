"""Why a call failed."""

from rag_ingest_client.results import Outcomes


class RagIngestError(Exception):
    def __init__(
        self, detail: str, status: int | None = None, field: str | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.status = status
        """The HTTP status, if there was an answer."""
        self.field = field
        self.retry_after = retry_after
        """The seconds that the server asked to be left alone for."""
        self.outcomes = Outcomes()
        """From `ingest`: those of the events that had been answered. Send the rest again."""

    def __str__(self) -> str:
        return f"{self.detail} (HTTP {self.status})" if self.status else self.detail


class InvalidRequestError(RagIngestError):
    """An argument is wrong, ambiguous or too large."""


class AuthenticationError(RagIngestError):
    """The token is unknown, revoked or expired."""


class ForbiddenError(RagIngestError):
    """The token does not reach this, or is read-only."""


class NotFoundError(RagIngestError):
    """There is no such document that the token may know of."""


class UnavailableError(RagIngestError):
    """The API or one of its stores was away, or the team was over its limits, on every try."""
