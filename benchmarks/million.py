"""What a message and a search cost at a million stored messages, against at 100,000. Documents' vectors are free."""

import json
import resource
import time
from collections.abc import Callable
from contextlib import closing
from itertools import islice
from statistics import median

from benchmarks.bench import Bench
from benchmarks.corpus import TEAM
from benchmarks.filling import Filler
from benchmarks.free import FreeEmbedder
from benchmarks.homes import fresh_home
from benchmarks.tables import Figures, table, verdicts
from rag_ingest_dagster.capture.segments import capture
from rag_ingest_dagster.domain.events import sent_once
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.indexing.steps.sequence import STEPS
from rag_ingest_dagster.indexing.storage import live_generation
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.searching.guarded import search

_IN_BULK, _ALONE, _SEARCH = "A message among many", "A message alone", "A search"
_TARGETS = {_IN_BULK: 1.2, _ALONE: 1.2, _SEARCH: 3}
_WARMING, _BULK_INGESTS = 3, 10
_BLOCK_BYTES = 512


def _milliseconds(action: Callable[[], object], times: int) -> float:
    spent = []
    for _ in range(_WARMING + times):
        started = time.perf_counter()
        action()
        spent.append(1000 * (time.perf_counter() - started))
    return median(spent[_WARMING:])


def _kilobytes_written() -> float:
    """By this process, so to the ledger, the lake and the graph, and not to Milvus."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_oublock * _BLOCK_BYTES / 1000


def measure(bench: Bench) -> Figures:
    sizes, stages = bench.sizes, []
    with fresh_home() as home, closing(Services(home.settings, Parts(embedder=FreeEmbedder()))) as services:

        def ingest(count: int) -> None:
            capture(services, [sent_once(json.dumps(each).encode(), "bench") for each in islice(bench.messages, count)])
            Worker(services, STEPS).drain()

        def ask() -> None:
            if not search(services, next(bench.messages)["payload"]["text"], SearchFilter(TEAM)):
                raise RuntimeError("a search found nothing")

        live = live_generation(services)
        ingest(sizes.stored[0] // 10)
        filler, many = Filler(services), sizes.stored[0] // 100
        for size in sizes.stored:
            started = time.monotonic()
            filler.grow_to(size)
            filled, before = time.monotonic() - started, _kilobytes_written()
            in_bulk = _milliseconds(lambda: ingest(many), _BULK_INGESTS) / many
            written = (_kilobytes_written() - before) / (many * (_WARMING + _BULK_INGESTS))
            costs = {
                _IN_BULK: in_bulk,
                _ALONE: _milliseconds(lambda: ingest(1), sizes.queries // 2),
                _SEARCH: _milliseconds(ask, sizes.queries // 2),
            }
            if (rows := services.vectors.count(live)) != (known := services.ledger.documents.count()) or rows < size:
                raise RuntimeError(f"Milvus has {rows} rows and the ledger {known} documents, for {size} messages")
            stages.append({"stored": size, "filled": filled, "written": written, "costs": costs})
    return {"stages": stages}


def report(figures: Figures) -> str:
    small, large = stages = figures["stages"]
    judged = []
    for name, target in _TARGETS.items():
        growth = large["costs"][name] / small["costs"][name]
        measured = f"{name} at {large['stored']:,}, against at {small['stored']:,}"
        judged.append((measured, f"{growth:.2f}×", f"{target}×", growth <= target))
    rows = [(f"{name}, ms", *(f"{each['costs'][name]:.2f}" for each in stages)) for name in _TARGETS]
    rows.append(("Written for a message among many, KB", *(f"{each['written']:.0f}" for each in stages)))
    rows.append(("Filling the home, s", *(f"{each['filled']:.0f}" for each in stages)))
    header = ["Stored messages", *(f"{each['stored']:,}" for each in stages)]
    return f"{verdicts(*judged)}\n\n{table(header, rows)}"
