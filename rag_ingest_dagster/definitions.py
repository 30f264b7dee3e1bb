"""What Dagster loads."""

from rag_ingest_dagster.orchestration.build import build_definitions

defs = build_definitions()
