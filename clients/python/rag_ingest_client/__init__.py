"""Searches, asks and feeds a rag-ingest API."""

from rag_ingest_client.clients import AsyncClient, Client
from rag_ingest_client.errors import (
    AuthenticationError,
    ForbiddenError,
    InvalidRequestError,
    NotFoundError,
    RagIngestError,
    UnavailableError,
)
from rag_ingest_client.results import (
    Answer,
    Channel,
    Document,
    DocumentState,
    Expert,
    Match,
    Matches,
    Messages,
    Outcome,
    Outcomes,
    Passage,
    Step,
)

__all__ = [
    "Answer",
    "AsyncClient",
    "AuthenticationError",
    "Channel",
    "Client",
    "Document",
    "DocumentState",
    "Expert",
    "ForbiddenError",
    "InvalidRequestError",
    "Match",
    "Matches",
    "Messages",
    "NotFoundError",
    "Outcome",
    "Outcomes",
    "Passage",
    "RagIngestError",
    "Step",
    "UnavailableError",
]
