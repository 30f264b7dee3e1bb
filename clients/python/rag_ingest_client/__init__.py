"""Searches and feeds a rag-ingest API."""

from rag_ingest_client.clients import AsyncClient, Client
from rag_ingest_client.errors import (
    AuthenticationError,
    ForbiddenError,
    InvalidRequestError,
    NotFoundError,
    RagIngestError,
    UnavailableError,
)
from rag_ingest_client.results import DocumentState, Match, Matches, Outcome, Outcomes, Step

__all__ = [
    "AsyncClient",
    "AuthenticationError",
    "Client",
    "DocumentState",
    "ForbiddenError",
    "InvalidRequestError",
    "Match",
    "Matches",
    "NotFoundError",
    "Outcome",
    "Outcomes",
    "RagIngestError",
    "Step",
    "UnavailableError",
]
