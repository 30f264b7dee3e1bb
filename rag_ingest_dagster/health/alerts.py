"""Calls the alert webhook."""

import logging
from typing import Any

from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import Settings


def alert(settings: Settings, kind: str, text: str, **details: Any) -> bool:
    """Says whether there is no need to try again. `text` is the field that chat services show."""
    if not settings.alert_webhook:
        return True
    import httpx

    try:
        body = {"text": f"rag-ingest: {text}", "kind": kind, **details}
        httpx.post(settings.alert_webhook.get_secret_value(), json=body, timeout=10).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        # The error's own message holds the URL, which is the webhook's secret.
        log("alert_failed", logging.ERROR, kind=kind, cause=type(error).__name__)
        return False
    return True
