"""The link that `dev` prints."""

from rag_ingest_dagster.pipeline.services import Services


def dev_link(services: Services, api_url: str) -> str:
    return api_url
