"""Runs migrations inside the transaction that the ledger has opened, so that an upgrade is all or nothing."""

from alembic import context

from rag_ingest_dagster.stores.ledger import schema

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=schema.metadata,
    version_table=schema.format_record.name,
    render_as_batch=True,
)
context.run_migrations()
