"""Dagster's own daemon, made cheaper while it is idle."""

from rag_ingest_dagster.orchestration import internals

if __name__ == "__main__":
    internals.keep_engines()
    internals.internal(internals.DAEMON)()
