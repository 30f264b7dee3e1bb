"""The API's one background thread: warms the model, replays teams, and indexes when no sensor does."""

import logging
import threading
import uuid
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.domain.ids import DEFAULT_TEAM
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.orchestration.runner import Runner
from rag_ingest_dagster.pipeline.batch import live_targets
from rag_ingest_dagster.pipeline.generations import live_generation
from rag_ingest_dagster.pipeline.health import sensors_running
from rag_ingest_dagster.pipeline.searching import search
from rag_ingest_dagster.pipeline.services import Services

_IDLE_SECONDS = 1
_MAX_BACK_OFF_SECONDS = 60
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
        self._replays: dict[str, Replay] = {}
        self._replays_lock = threading.Lock()
        self._woken, self._stopped = threading.Event(), threading.Event()
        self._warm_generation: str | None = None
        self._thread = threading.Thread(target=self._work, name="worker", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """A run that goes on is abandoned: its lease lapses, and the work is taken up again."""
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
        back_off = 0
        with closing(Runner(self._services)) as runner:
            while not self._stopped.is_set():
                self._woken.clear()
                try:
                    self._replay_next(runner)
                    self._index(runner)
                    self._warm()
                except Exception as error:
                    back_off = min(2 * back_off or _IDLE_SECONDS, _MAX_BACK_OFF_SECONDS)
                    log("background_work_failed", logging.WARNING, error=error, reason=_cause(error), wait=back_off)
                    self._stopped.wait(back_off)
                else:
                    back_off = 0
                    self._woken.wait(_IDLE_SECONDS)

    def _warm(self) -> None:
        """At the start and after each swap, so that no caller waits for a model or a collection to load."""
        services = self._services
        if (live := live_generation(services)).name != self._warm_generation:
            services.embedder(live.model).embed_queries(["warm"])
            search(services, "warm", SearchFilter(DEFAULT_TEAM), top_k=1, generation=live)
            self._warm_generation = live.name

    def _index(self, runner: Runner) -> None:
        services, ledger = self._services, self._services.ledger
        if sensors_running(services):
            return
        ledger.leases.reap()
        if not ledger.work.due_queues(live_targets(services)):
            return
        live_generation(services)
        targets = live_targets(services)
        ledger.activity.add(backlog=ledger.work.backlog(targets).documents)
        # Only what waits now. Taking on later arrivals too would never end under steady traffic.
        with runner.working("serve") as lease:
            ledger.work.take(lease, targets)
        self._publish_outcomes()

    def _replay_next(self, runner: Runner) -> None:
        with self._replays_lock:
            replay = next((each for each in self._replays.values() if each.status == "queued"), None)
        if not replay:
            return
        replay.status = "running"
        try:
            from rag_ingest_dagster.orchestration.jobs import replay_job, replay_span
            from rag_ingest_dagster.orchestration.resources import services_resource

            runner.execute(
                replay_job,
                {"ops": {replay_span.name: {"config": {"team_id": replay.team_id}}}},
                run_id=replay.run_id,
                resources={"services": services_resource(lambda: self._services)},
            )
        except Exception as error:
            replay.reason, replay.status = _cause(error), "failed"
            log("replay_failed", logging.ERROR, error=error, run_id=replay.run_id, reason=replay.reason)
        else:
            replay.status = "succeeded"
        if not sensors_running(self._services):
            self._publish_outcomes()

    def _publish_outcomes(self) -> None:
        from rag_ingest_dagster.pipeline.streams import publish_outcomes

        publish_outcomes(self._services)


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, IngestError) else f"{type(error).__name__}; the log has the traceback"
