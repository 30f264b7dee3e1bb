"""Puts the API together."""

from fastapi import FastAPI

from rag_ingest_dagster.pipeline.services import Services


def create_app(services: Services) -> FastAPI:
    app = FastAPI(title="rag-ingest", docs_url=None, redoc_url=None)

    @app.get("/health")
    def health() -> dict[str, str]:
        services.ledger.facts.get("installation")
        return {"status": "ok"}

    return app
