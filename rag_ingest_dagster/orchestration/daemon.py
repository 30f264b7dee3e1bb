"""Dagster's own daemon, made cheaper while it is idle."""

from dagster._daemon.cli import main

from rag_ingest_dagster.orchestration.kept_engines import keep_engines

if __name__ == "__main__":
    keep_engines()
    main()
