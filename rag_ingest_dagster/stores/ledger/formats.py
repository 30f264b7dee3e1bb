"""Creates a ledger, or brings an older one to today's format."""

from pathlib import Path

from sqlalchemy import inspect, select

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.stores.ledger import schema
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.tallies import recount

MIGRATIONS = Path(__file__).with_name("migrations")


def _format(database: Database) -> int | None:
    with database.snapshot() as connection:
        if not inspect(connection).has_table(schema.format_record.name):
            return None
        return int(database.value(select(schema.format_record)))


def bring_up_to_date(database: Database) -> None:
    if _format(database) == schema.LEDGER_FORMAT:
        return
    with database.write() as connection:
        found = _format(database)
        if found is None:
            schema.metadata.create_all(connection)
            connection.execute(schema.format_record.insert().values(version_num=str(schema.LEDGER_FORMAT)))
        elif found > schema.LEDGER_FORMAT:
            raise SetupError(
                f"the ledger has format {found}, and this release reads up to {schema.LEDGER_FORMAT}; "
                "upgrade rag-ingest"
            )
        else:
            from alembic import command
            from alembic.config import Config

            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, str(schema.LEDGER_FORMAT))
            recount(database)
