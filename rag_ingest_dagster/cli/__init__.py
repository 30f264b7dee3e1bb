"""The command line."""


def main() -> None:
    from rag_ingest_dagster.cli.app import app

    app()
