"""The live run's work: captures from NATS, and works the urgent queues in small batches, with everything warm.

It remembers nothing that matters. Each batch has a lease of its own, so it may be killed or replaced at any moment.
"""

import itertools
import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from rag_ingest_dagster.capture.streams import Streams
from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.work import Queue, back_off
from rag_ingest_dagster.engine.batch import Share, live_targets, taken
from rag_ingest_dagster.engine.faults import without_text
from rag_ingest_dagster.engine.live_lease import LIVE, LIVE_NOTICE, LIVE_QUEUES
from rag_ingest_dagster.engine.loop import Plan, work_off
from rag_ingest_dagster.indexing.steps.sequence import run_steps
from rag_ingest_dagster.indexing.storage import ensure_storage, live_generation
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import log

# Other processes cannot wake us, so the ledger is asked this often for what came through the API.
_POLL_SECONDS = 0.25
_LOOKS_PER_READING = 8
# A batch is whatever arrived during the one before, up to what this machine gets through in about this time.
_BATCH_SECONDS = 0.5
_LEAST_BATCH, _LARGEST_BATCH, _BYTES_PER_DOCUMENT = 64, 4096, 512
# Behind a flood in the stream there may be another team's message, so capturing it goes first, for this long at most.
_CAPTURE_FIRST_SECONDS = 10
_FLOOD_MESSAGES = 500
_GRACE_SECONDS = 10
_SAMPLE_SIZE = 5


@dataclass
class Done:
    """In one partition since the last report."""

    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By asset."""
    sample: list[DocumentKey] = field(default_factory=list)
    failed: dict[DocumentKey, str] = field(default_factory=dict)
    """Each with its reason."""


class LiveWork:
    """Removals have a thread of their own, so that an embedder that hangs does not hold them up."""

    def __init__(self, services: Services, run_id: str | None = None) -> None:
        self.capturing = threading.Event()
        """It reads the streams only while this is set."""
        self._services = services
        self._ledger = services.ledger
        self._run_id = run_id
        self._stopped, self._caught_up = threading.Event(), threading.Event()
        self._woken = {queue: threading.Event() for queue in LIVE_QUEUES}
        self._sizes = dict.fromkeys(LIVE_QUEUES, _LEAST_BATCH)
        self._done: dict[str, Done] = defaultdict(Done)
        self._done_lock = threading.Lock()
        self._worked_at = 0.0
        self._threads: list[threading.Thread] = []

    def warm(self) -> None:
        """What is away now is tried again by the batch that needs it."""
        services = self._services
        with suppress(Exception):
            services.graph.ping()
        with suppress(Exception):
            ensure_storage(services, live := live_generation(services))
            services.embedder(live.model).embed_queries(["warm"])

    def start(self) -> None:
        self._caught_up.set()
        tasks = [self._capture, self._watch_ledger, *(partial(self._work, queue) for queue in LIVE_QUEUES)]
        self._threads = [threading.Thread(target=self._keep, args=[task], name=LIVE, daemon=True) for task in tasks]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Lets the batches in hand end. One that hangs is abandoned, and its lease lapses."""
        for event in (self._stopped, self._caught_up, *self._woken.values()):
            event.set()
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def report(self) -> dict[str, Done]:
        """By partition, what was done since the last call."""
        with self._done_lock:
            done, self._done = self._done, defaultdict(Done)
        return done

    def _keep(self, task: Callable[[], None]) -> None:
        failures = 0
        while not self._stopped.wait(back_off(failures)):
            started = time.monotonic()
            try:
                task()
            except Exception as error:
                failures = failures + 1 if time.monotonic() - started < _GRACE_SECONDS else 1
                log("live_work_failed", logging.WARNING, reason=str(without_text(error)))

    def _capture(self) -> None:
        if not self.capturing.wait(_POLL_SECONDS * 4):
            return
        try:
            with Streams(self._services) as streams:
                while self.capturing.is_set() and not self._stopped.is_set():
                    # Outcomes are published between pulls, so those are shorter while some may come.
                    busy = time.monotonic() - self._worked_at < 1
                    pulled = streams.pull(_POLL_SECONDS if busy else 1)
                    if max(streams.behind, pulled.total()) > _FLOOD_MESSAGES and streams.behind:
                        self._caught_up.clear()
                    else:
                        self._caught_up.set()
                    if pulled:
                        self._wake(live_targets(self._ledger))
                    streams.publish_outcomes()
                    self._ledger.facts.set(LIVE_NOTICE, streams.notice)
        except IngestError as error:
            self._ledger.facts.set(LIVE_NOTICE, str(error))
            raise
        finally:
            self._caught_up.set()

    def _watch_ledger(self) -> None:
        # Fresh work always has a mark for the fold, so the generations need not be read again for every look.
        targets = live_targets(self._ledger)
        for look in itertools.count(1):
            if self._stopped.wait(_POLL_SECONDS):
                return
            targets = targets if look % _LOOKS_PER_READING else live_targets(self._ledger)
            self._wake(targets)

    def _wake(self, targets: list[str]) -> None:
        for queue in self._ledger.queues.due(targets, LIVE_QUEUES):
            self._woken[queue].set()

    def _work(self, queue: Queue) -> None:
        work_off(self._ledger, self._plan(queue), self._run)

    def _plan(self, queue: Queue) -> Plan:
        while self._woken[queue].wait() and not self._stopped.is_set():
            self._woken[queue].clear()
            while not self._stopped.is_set() and self._ledger.queues.due(live_targets(self._ledger), [queue]):
                if queue != Queue.REMOVALS:
                    self._caught_up.wait(_CAPTURE_FIRST_SECONDS)
                # A removal costs the same whatever its document weighs.
                size = self._sizes[queue]
                yield Share(queue=queue, size=(size, size * _BYTES_PER_DOCUMENT if queue == Queue.CHAT else 2**62))
            if self._stopped.is_set():
                return

    def _run(self, share: Share) -> None:
        assert share.queue
        started = self._worked_at = time.monotonic()
        with taken(self._services, share, self._run_id) as batch:
            unreported = any(partition not in self._done for partition in batch.partitions)
            sample = batch.sample(_SAMPLE_SIZE) if unreported else []
            counts = run_steps(batch) if batch.partitions else {}
        self._worked_at = time.monotonic()
        # Small batches are quick, so the bound is high when a flood begins unless it grows only with full ones.
        size, folded = self._sizes[share.queue], counts.get("normalized_chunks", Counter())
        if (documents := folded["documents"] + folded["documents_withdrawn"]) >= _LEAST_BATCH // 2:
            fitting = int(documents * _BATCH_SECONDS / (self._worked_at - started))
            self._sizes[share.queue] = max(_LEAST_BATCH, min(fitting, 2 * size, _LARGEST_BATCH))
        failed = self._ledger.documents.get(key.id for key in batch.failed).values()
        with self._done_lock:
            for record in failed:
                self._done[record.partition].failed[record.key] = batch.failed[record.key]
            for partition in batch.partitions:
                done = self._done[partition]
                done.sample = done.sample or sample
                for asset, numbers in counts.items():
                    done.counts[asset].update(numbers)
        if batch.lease.failure:
            log("live_batch_failed", logging.WARNING, run_id=self._run_id, reason=batch.lease.failure)
            # Fresh marks are not backing off yet, and would each meet the same outage at once.
            self._stopped.wait(_POLL_SECONDS * 4)
