"""Dagster's own daemon, made cheaper while it is idle."""

from importlib.metadata import entry_points

from rag_ingest_dagster.orchestration import internals

if __name__ == "__main__":
    internals.keep_engines()
    entry_points(group="console_scripts")["dagster-daemon"].load()()
