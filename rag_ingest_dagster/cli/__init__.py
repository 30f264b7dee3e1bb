"""The command line."""

import atexit
import gc


def main() -> None:
    # Imports make a million objects that never die. Searching them for cycles, again and again and once more at exit,
    # would take a quarter of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)

    from rag_ingest_dagster.cli.app import app

    app()
