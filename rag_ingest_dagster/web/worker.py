"""The API's background work: warms the model, replays teams, and indexes when no sensor does."""

import logging
import threading
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Literal

from rag_ingest_dagster.domain.ids import DEFAULT_TEAM
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.work import back_off
from rag_ingest_dagster.engine.batch import Share, live_targets
from rag_ingest_dagster.engine.loop import due_work, work_off
from rag_ingest_dagster.engine.ticks import STAND_IN_SECONDS, sensors_running
from rag_ingest_dagster.engine.tracking import failure_of
from rag_ingest_dagster.indexing.steps.sequence import run_share
from rag_ingest_dagster.indexing.storage import ensure_storage, live_generation
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.orchestration.runner import Runner, turn_to_run
from rag_ingest_dagster.searching.guarded import search
from rag_ingest_dagster.web.stand_in import StandIn

_IDLE_SECONDS = 1
_GRACE_SECONDS = 2

ReplayStatus = Literal["queued", "running", "succeeded", "failed"]


@dataclass
class Replay:
    team_id: str
    run_id: str
    status: ReplayStatus = "queued"
    reason: str | None = None


class Worker:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.operations = StandIn(services)
        self._replays: dict[str, Replay] = {}
        self._replays_lock = threading.Lock()
        self._woken, self._stopped = threading.Event(), threading.Event()
        self._warm_generation: str | None = None
        self._thread = threading.Thread(target=self._work, name="worker", daemon=True)

    def start(self) -> None:
        self._thread.start()
        self.operations.start()

    def stop(self) -> None:
        """A run that goes on is abandoned: its lease lapses, and the work is taken up again."""
        self.operations.stop()
        self._stopped.set()
        self.wake()
        self._thread.join(_GRACE_SECONDS)

    def wake(self) -> None:
        self._woken.set()

    def replay(self, team_id: str) -> Replay:
        """A team has one unfinished replay at most."""
        with self._replays_lock:
            replay = self._replays.get(team_id)
            if not replay or replay.status not in ("queued", "running"):
                # To the end of the queue, so that a team that keeps asking does not keep the others waiting.
                self._replays.pop(team_id, None)
                replay = self._replays[team_id] = Replay(team_id, str(uuid.uuid4()))
        self.wake()
        return replay

    def last_replay(self, team_id: str) -> Replay | None:
        return self._replays.get(team_id)

    def _work(self) -> None:
        failures = 0
        with closing(Runner(self._services)) as runner:
            while not self._stopped.is_set():
                self._woken.clear()
                try:
                    # An operation's run may last hours. Meanwhile a replay waits, and indexing needs no run.
                    with turn_to_run() as may_run:
                        if may_run:
                            self._replay_next(runner)
                        self._index(runner.materialize if may_run else partial(run_share, self._services))
                    self._warm()
                except Exception as error:
                    failures += 1
                    wait = back_off(failures) or _IDLE_SECONDS
                    log("background_work_failed", logging.WARNING, error=error, reason=failure_of(error), wait=wait)
                    self._stopped.wait(wait)
                else:
                    failures = 0
                    self._woken.wait(_IDLE_SECONDS)

    def _warm(self) -> None:
        """At the start and after each swap, so that no caller waits for a model or a collection to load."""
        services = self._services
        if (live := live_generation(services)).name != self._warm_generation:
            ensure_storage(services, live)
            services.embedder(live.model).embed_queries(["warm"])
            search(services, "warm", SearchFilter(DEFAULT_TEAM), top_k=1, generation=live)
            self._warm_generation = live.name

    def _index(self, run: Callable[[Share], None]) -> None:
        services, ledger = self._services, self._services.ledger
        if sensors_running(ledger.facts, within=STAND_IN_SECONDS):
            return
        ledger.leases.reap()
        if not (queues := ledger.queues.due(live_targets(ledger))):
            return
        live_generation(services)
        ledger.activity.add(backlog=ledger.work.backlog(live_targets(ledger)).documents)
        # One round only. Going on until nothing is due would never end under steady traffic.
        work_off(ledger, islice(due_work(ledger), len(queues)), run)
        self._publish_outcomes()
        self.wake()

    def _replay_next(self, runner: Runner) -> None:
        with self._replays_lock:
            replay = next((each for each in self._replays.values() if each.status == "queued"), None)
        if not replay:
            return
        replay.status = "running"
        try:
            from rag_ingest_dagster.orchestration.jobs import replay_span

            runner.execute(
                runner.job("replay"),
                {"ops": {replay_span.name: {"config": {"team_id": replay.team_id}}}},
                run_id=replay.run_id,
            )
        except Exception as error:
            replay.reason, replay.status = failure_of(error), "failed"
            log("replay_failed", logging.ERROR, error=error, run_id=replay.run_id, reason=replay.reason)
        else:
            replay.status = "succeeded"
        if not sensors_running(self._services.ledger.facts):
            self._publish_outcomes()

    def _publish_outcomes(self) -> None:
        from rag_ingest_dagster.capture.streams import publish_outcomes

        publish_outcomes(self._services)
