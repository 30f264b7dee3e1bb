"""The worker: takes marks under a lease, and runs the steps on them. Runs, commands and the API only host it."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any, NamedTuple

from rag_ingest_dagster.domain.errors import IngestError, TransientError
from rag_ingest_dagster.domain.work import RECORDING_QUEUES, Queue, back_off
from rag_ingest_dagster.engine.batch import Batch, Share, live_targets, taken
from rag_ingest_dagster.engine.faults import without_text
from rag_ingest_dagster.engine.hosts import LIVE, LIVE_QUEUES, queues_of, serving_runs
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.engine.plans import FILLING, filling, own_work, slices
from rag_ingest_dagster.engine.reports import Report, leave_reports
from rag_ingest_dagster.engine.tracking import Name, Tracker, tracked
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.stores.ledger.access_log import PYTHON

# Other processes cannot wake a worker, so it asks the ledger this often.
POLL_SECONDS = 0.25
_READING_SECONDS = 2
_PAUSE_SECONDS = 1
# An urgent batch is whatever arrived during the one before, up to what this machine gets through in about this time.
_BATCH_SECONDS = 0.5
_LEAST_BATCH, _LARGEST_BATCH, _BYTES_PER_DOCUMENT = 64, 4096, 512
# Behind a flood in the stream there may be another team's message, so capturing it goes first, for this long at most.
_CAPTURE_FIRST_SECONDS = 10
# A removal also clears its document's other marks, so chat that began beside it would do the same work over.
_REMOVALS_FIRST_SECONDS = 0.25
_STEADY_SECONDS = 10
_SAMPLE_SIZE = 5
# Each has a thread, so that neither an embedder that hangs nor a long file holds up what is more urgent.
_APART = (*LIVE_QUEUES, *RECORDING_QUEUES)
_THREADS = (*((queue,) for queue in _APART), tuple(queue for queue in Queue if queue not in _APART))


class Step(NamedTuple):
    run: Callable[[Batch], Counter[str]]
    writes: tuple[str, ...] = ()
    """The assets whose stores it writes, and which show its counts."""
    vital: bool = False
    """No later step runs if it fails. Otherwise each does what it can without those before it."""
    for_removals: bool = False
    begin: Callable[[Batch, Batch | None, Executor], None] | None = None
    """Leaves its slow part to the executor, but for what the batch before has left there."""


class Worker:
    """It remembers nothing that matters. Each batch has a lease of its own, so it may be killed at any moment."""

    retry_pauses: Sequence[float] = (1, 2)
    """Before each new try of a step whose service is away, where somebody waits for the work."""

    def __init__(
        self, services: Services, steps: Sequence[Step], actor: str = PYTHON, run_id: str | None = None
    ) -> None:
        self.services, self.steps, self.actor, self.run_id = services, steps, actor, run_id
        self.counts: Counter[str] = Counter()
        """Of all that it did, as `asset.count`."""
        self.on_progress: Callable[[str, int, int], None] = lambda *_: None
        self.on_reports: Callable[[Mapping[str, Report]], None] = lambda done: leave_reports(services.ledger, done)
        self.queues: Collection[str] = tuple(Queue)
        """Those that it serves at present."""
        self.worked_at, self._workers = 0.0, 1
        self.stopped, self.caught_up = threading.Event(), threading.Event()
        self._no_removals = threading.Event()
        self.caught_up.set()
        self._no_removals.set()
        self._due = {queues: threading.Event() for queues in _THREADS}
        self._chores: list[threading.Event] = []
        self._targets, self._next_reading = list[str](), 0.0
        self._sizes = dict.fromkeys(LIVE_QUEUES, _LEAST_BATCH)
        self._reports, self._reports_lock = dict[str, Report](), threading.Lock()
        self._tracker: Tracker | None = None

    def work_on(self, batch: Batch, pauses: Sequence[float] = (), steps: Sequence[Step] | None = None) -> Report:
        """Runs the steps on marks that are already taken. What fails is left in the lease's `failures`."""
        ledger = self.services.ledger
        shown = batch.partitions and all(partition in self._reports for partition in batch.partitions)
        done = Report(sample=[] if shown else [key.id for key in batch.sample(_SAMPLE_SIZE)])
        for step in (each for each in steps or self.steps if each.for_removals or batch.queue != Queue.REMOVALS):
            started = time.monotonic()
            if counts := _attempt(step, batch, pauses):
                counts["milliseconds"] = round(1000 * (time.monotonic() - started))
                done.add(Report(dict.fromkeys(step.writes, counts)))
            if counts is None and step.vital:
                break
        done.failed = {key.id: reason for key, reason in batch.failed.items()}
        failed = ledger.documents.get(done.failed)
        with self._reports_lock:
            for partition in batch.partitions:
                own = {name: done.failed[name] for name, record in failed.items() if record.partition == partition}
                self._reports.setdefault(partition, Report()).add(Report(done.counts, done.sample, own))
            for asset, numbers in done.counts.items():
                self.counts.update({f"{asset}.{name}": number for name, number in numbers.items()})
        return done

    def work(self, share: Share, pauses: Sequence[float] = ()) -> Report:
        """Takes one batch and works it. Raises the first failure, once every step has done what it could."""
        with taken(self.services, share, self.run_id) as batch:
            done = self.work_on(batch, pauses) if batch.partitions else Report()
        for failure in batch.lease.failures.values():
            raise failure
        return done

    def report(self) -> bool:
        """Hands on what was done since the last call, and says whether there was anything."""
        with self._reports_lock:
            reports, self._reports = self._reports, {}
        if reports:
            self.on_reports(reports)
        return bool(reports)

    def work_off(self, plan: Iterable[Share | None]) -> None:
        """Works each share of a plan, and waits wherever it gives None."""
        self.services.ledger.leases.reap()
        for share in plan:
            if not share:
                time.sleep(POLL_SECONDS)
                self.services.ledger.leases.reap()
                continue
            try:
                failures = self._work_overlapping(share)
                self.work(share, self.retry_pauses)
            finally:
                self.report()
            for failure in failures:
                raise failure

    def _work_overlapping(self, share: Share) -> list[Exception]:
        """Works most of a large share in slices, until one fails: while one is embedded, the next is cut.

        Only the model has another thread. SQLite gives up the interpreter for each row, so beside a busy thread it
        would crawl.
        """
        failures: list[Exception] = []
        if not any(step.begin for step in self.steps):
            return failures
        with ExitStack() as unfinished:
            executor = ThreadPoolExecutor(1, "ahead")
            unfinished.callback(executor.shutdown, wait=False, cancel_futures=True)
            earlier: Batch | None = None
            rest: Iterator[Batch] = iter(())
            for part in slices(self.services.ledger, share):
                halves = unfinished.enter_context(closing(self._in_halves(part, earlier, executor)))
                earlier = next(halves)
                failures += [failure for ended in rest for failure in ended.lease.failures.values()]
                rest = halves
                if failures:
                    break
            return failures + [failure for ended in rest for failure in ended.lease.failures.values()]

    def _in_halves(self, share: Share, earlier: Batch | None, executor: Executor) -> Generator[Batch, None, None]:
        """Gives the batch when its slow step has begun, and again when its lease has ended."""
        place, begin = next((place, step.begin) for place, step in enumerate(self.steps) if step.begin)
        with taken(self.services, share, self.run_id) as batch:
            self.work_on(batch, self.retry_pauses, self.steps[:place])
            begin(batch, earlier, executor)
            yield batch
            self.work_on(batch, self.retry_pauses, self.steps[place:])
        batch.begun.clear()
        yield batch

    def finish(self, lease: str, subjects: Collection[str] = (), *, everything: bool = False) -> None:
        """Does the lease's work, and then does or waits for whatever else these documents still need."""
        self.work_off(own_work(self.services.ledger, lease, subjects, everything, self.on_progress))

    @contextmanager
    def working(self, purpose: str) -> Iterator[str]:
        """Gives a lease, and on leaving does all the work that was marked under it."""
        with leased(self.services.ledger, self.services.settings, purpose, self.run_id) as lease:
            yield lease.id
            self.finish(lease.id)

    def fill(self, generation: str, stage: str = FILLING) -> None:
        self.work_off(filling(self.services.ledger, generation, partial(self.on_progress, stage)))

    @contextmanager
    def operation(self, name: Name, request: str | None = None, /, **options: Any) -> Iterator[Tracker]:
        """Keeps an operation's record in the ledger: that of the request, or of the one it is inside, or a new one."""
        if self._tracker:
            yield self._tracker
            return
        shown = self.on_progress
        with tracked(
            self.services.ledger, self.services.settings, name, self.actor, self.run_id, request, options
        ) as tracker:

            def progress(stage: str, done: int, total: int) -> None:
                tracker.report(stage, done, total)
                shown(stage, done, total)

            self._tracker, self.on_progress = tracker, progress
            try:
                yield tracker
            finally:
                self._tracker, self.on_progress = None, shown

    def drain(self, queues: Sequence[Queue] = tuple(Queue)) -> None:
        """Works those of these queues that it serves, in turn, until nothing is due or a batch fails."""
        while not self.stopped.is_set():
            if Queue.REMOVALS not in queues:
                self._no_removals.wait(_REMOVALS_FIRST_SECONDS)
            if not (due := self._due_among(queues, live_targets(self.services.ledger))):
                return
            for queue in due:
                self._work_next(queue)

    def _due_among(self, queues: Iterable[Queue], targets: Sequence[str]) -> list[Queue]:
        return self.services.ledger.queues.due(targets, [queue for queue in queues if queue in self.queues])

    def _work_next(self, queue: Queue) -> None:
        if queue != Queue.REMOVALS:
            self.caught_up.wait(_CAPTURE_FIRST_SECONDS)
        size, started = self._sizes.get(queue, 0), time.monotonic()
        self.worked_at = started
        # A removal costs the same whatever its document weighs.
        most_bytes = size * _BYTES_PER_DOCUMENT if queue == Queue.CHAT else 2**62
        done = self.work(Share(queue=queue, size=(size, most_bytes) if size else None, workers=self._workers))
        self.worked_at = ended = time.monotonic()
        # Small batches are quick, so the bound is high when a flood begins unless it grows only with full ones.
        folded = done.counts.get("normalized_chunks", Counter())
        if size and (documents := folded["documents"] + folded["documents_withdrawn"]) >= _LEAST_BATCH // 2:
            fitting = int(documents * _BATCH_SECONDS / (ended - started))
            self._sizes[queue] = max(_LEAST_BATCH, min(fitting, 2 * size, _LARGEST_BATCH))

    @contextmanager
    def serving(self, host: str, *chores: Callable[[], object], grace: float) -> Iterator[None]:
        """Works the queues that fall to this host, in threads, and does each chore every second.

        At the end, a batch that takes longer than `grace` is abandoned, and its lease lapses.
        """
        self.stopped.clear()
        self.queues, self._next_reading = (), 0
        watching = partial(self._watch, host), threading.Event(), POLL_SECONDS
        timed = [watching, *((chore, threading.Event(), _PAUSE_SECONDS) for chore in chores)]
        self._chores = [woken for _, woken, _ in timed]
        tasks = [*timed, *((partial(self._serve, queues), due, None) for queues, due in self._due.items())]
        threads = [threading.Thread(target=self._keep, args=task, name=host, daemon=True) for task in tasks]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            for event in (self.stopped, self.caught_up, self._no_removals, *self._due.values(), *self._chores):
                event.set()
            deadline = time.monotonic() + grace
            for thread in threads:
                thread.join(max(deadline - time.monotonic(), 0))

    def wake(self) -> None:
        """Tells a serving worker that this process has left work in the ledger."""
        for event in self._chores:
            event.set()

    def look(self) -> None:
        """Sets going the threads whose queues have work."""
        due = self._due_among(Queue, self._targets)
        if Queue.REMOVALS in due:
            self._no_removals.clear()
        for queues, event in self._due.items():
            if any(queue in due for queue in queues):
                event.set()

    def _watch(self, host: str) -> None:
        ledger = self.services.ledger
        # Fresh work always has a mark for the fold, so the generations need not be read again for every look.
        if time.monotonic() >= self._next_reading:
            self._targets = live_targets(ledger)
            lease_seconds = self.services.settings.lease_seconds
            self.queues = queues_of(ledger, host, lease_seconds)
            self._workers = max(len(serving_runs(ledger, lease_seconds)), 1) if host == LIVE else 1
            if Queue.RECOVERY in self.queues:
                ledger.leases.reap()
            self._next_reading = time.monotonic() + _READING_SECONDS
        self.look()

    def _serve(self, queues: Sequence[Queue]) -> None:
        try:
            self.drain(queues)
        except IngestError as error:
            log("batch_failed", logging.WARNING, run_id=self.run_id, reason=str(error))
            # Fresh marks are not backing off yet, and would each meet the same outage at once.
            self.stopped.wait(_PAUSE_SECONDS)
        finally:
            if Queue.REMOVALS in queues:
                self._no_removals.set()

    def _keep(self, task: Callable[[], object], woken: threading.Event, idle: float | None) -> None:
        failures = 0
        while not self.stopped.wait(back_off(failures)):
            started = time.monotonic()
            try:
                task()
            except Exception as error:
                failures = failures + 1 if time.monotonic() - started < _STEADY_SECONDS else 1
                log("background_work_failed", logging.WARNING, reason=str(without_text(error)))
            else:
                failures = 0
                woken.wait(idle)
                woken.clear()


def _attempt(step: Step, batch: Batch, pauses: Sequence[float]) -> Counter[str] | None:
    """Gives None if the step failed."""
    for pause in (*pauses, None):
        try:
            counts = step.run(batch)
        except Exception as error:
            batch.lease.failures[step.run.__name__] = without_text(error)
            if pause is None or not isinstance(error, TransientError):
                break
            time.sleep(pause)
        else:
            batch.lease.failures.pop(step.run.__name__, None)
            return counts
    return None
