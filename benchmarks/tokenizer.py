"""What a new process pays to tokenize its first query, with the piece table and with `tokenizers` alone."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.tables import table
from rag_ingest_dagster.embedding.cache import prepared_folder
from rag_ingest_dagster.embedding.model_tokenizer import ModelTokenizer
from rag_ingest_dagster.settings import load_settings

_WAYS = ("piece table", "tokenizers alone")
_QUERY = "коли збираємо груші, and ¿dónde está la escalera?"
_ROUNDS = 3


def _measure(way: str, folder: Path) -> list[float]:
    """In CPU time, which other load on the machine changes little."""
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    tokenizer = ModelTokenizer(folder)
    if way != _WAYS[0]:
        tokenizer.load()
    tokenizer.count([_QUERY])
    first = time.process_time()
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    for number in range(100):
        tokenizer.count([_QUERY.replace(" ", f"{number} ")])
    mib = grown / (2**20 if sys.platform == "darwin" else 2**10)
    return [(first - started) * 1000, mib, (time.process_time() - first) * 10]


def main() -> None:
    settings = load_settings()
    folder = prepared_folder(settings.cache_dir, settings.embed_model, "int8")
    rows = []
    for way in _WAYS:
        command = [sys.executable, "-m", "benchmarks.tokenizer", way, str(folder)]
        runs = [json.loads(subprocess.check_output(command)) for _ in range(_ROUNDS)]
        rows.append((way, *(f"{median(figures):.2f}" for figures in zip(*runs, strict=True))))
    print(table(["Way", "First query, CPU ms", "More memory, MiB", "A later query of new words, CPU ms"], rows))


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1], Path(sys.argv[2])))) if sys.argv[1:] else main()
