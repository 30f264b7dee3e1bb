"""Hosts the API's worker, which has work only while no sensor ticks, and keeps the model warm."""

from contextlib import AbstractContextManager

from rag_ingest_dagster.capture.streams import publish_outcomes
from rag_ingest_dagster.domain.ids import DEFAULT_TEAM
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.engine.batch import live_targets
from rag_ingest_dagster.engine.hosts import API, REQUESTS
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.health.watch import Watch
from rag_ingest_dagster.indexing.steps.sequence import warm
from rag_ingest_dagster.indexing.storage import live_generation
from rag_ingest_dagster.searching.guarded import search
from rag_ingest_dagster.upkeep.operations import perform_requests

_GRACE_SECONDS = 2
_WARMING_SECONDS = 10


def hosted(worker: Worker) -> AbstractContextManager[None]:
    services, warmed = worker.services, None

    def keep_warm() -> None:
        nonlocal warmed
        if live_generation(services).name != warmed:
            search(services, "warm", SearchFilter(DEFAULT_TEAM), top_k=1, generation=(live := warm(services)))
            warmed = live.name

    def take_requests() -> None:
        if REQUESTS in worker.queues:
            # A worker of their own, so that an operation's progress and counts are its alone.
            perform_requests(own := Worker(services, worker.steps))
            if own.counts:
                publish_outcomes(services.ledger, services.nats, services.settings)

    def tell() -> None:
        if worker.report():
            services.ledger.activity.add(backlog=services.ledger.work.backlog(live_targets(services.ledger)).documents)
            publish_outcomes(services.ledger, services.nats, services.settings)

    watch = Watch(services, "api", after_seconds=_WARMING_SECONDS)
    return worker.serving(API, keep_warm, take_requests, tell, watch.keep, grace=_GRACE_SECONDS)
