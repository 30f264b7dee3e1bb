"""Turns any error into one that may be shown."""

import logging

from rag_ingest_dagster.domain.errors import IngestError, UnexpectedError
from rag_ingest_dagster.logs import frames, log


def without_text(error: Exception) -> IngestError:
    """Other libraries' messages quote the text that they choked on."""
    if isinstance(error, IngestError):
        return error
    log("step_failed", logging.ERROR, error=error)
    return UnexpectedError(f"{type(error).__name__} at {frames(error)[-2]}; the log has the traceback")
