"""The latest reindex, promote, rollback, discard, audit and repair: who asked, how far it is, and how it ended.

The record is in the ledger, so every process sees it, whichever does the work.
"""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import IngestError, SetupError, TransientError
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.engine.ticks import sensors_running
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.access_log import OperationName

State = Literal["queued", "running", "succeeded", "held", "failed", "terminated", "interrupted"]

TERMINATED = "it was told to stop"
DIED = "its process was killed, or lost the ledger"
_FACTS = "operation:"
_SECONDS_BETWEEN_WRITES = 0.5


@dataclass(frozen=True)
class Operation:
    name: OperationName
    id: str
    actor: str
    started_at: int
    state: State = "queued"
    options: dict[str, Any] = field(default_factory=dict)
    taken_at: int | None = None
    """When a sensor or the API undertook to start its run."""
    run_id: str | None = None
    lease: str | None = None
    generation: str | None = None
    stage: str | None = None
    done: int = 0
    total: int = 0
    outcome: str | None = None
    ended_at: int | None = None

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")


def _stored(ledger: Ledger) -> list[Operation]:
    return sorted(
        (Operation(**each) for each in ledger.facts.under(_FACTS).values()), key=lambda each: -each.started_at
    )


def operations(ledger: Ledger) -> list[Operation]:
    """The latest of each name, newest first. One whose worker has died says so, though nobody has recorded that."""
    with ledger.snapshot():
        return [
            replace(each, state="interrupted", outcome=DIED) if each.active and not _is_alive(ledger, each) else each
            for each in _stored(ledger)
        ]


def _is_alive(ledger: Ledger, operation: Operation) -> bool:
    if operation.lease:
        return any(lease.id == operation.lease and lease.expires_at >= now() for lease in ledger.leases.all())
    # The sensors follow a run that they asked for.
    return operation.taken_at is None or sensors_running(ledger.facts)


def latest(ledger: Ledger, name: OperationName) -> Operation | None:
    return next((each for each in operations(ledger) if each.name == name), None)


def refuse_if_busy(ledger: Ledger) -> None:
    if other := next((each for each in operations(ledger) if each.active), None):
        raise SetupError(f"the {other.name} that {other.actor} started is {other.state}; wait for it to end")


def request(ledger: Ledger, name: OperationName, options: dict[str, Any], actor: str) -> Operation:
    """Leaves it for a sensor to start, or for the API where no sensor ticks."""
    with ledger.write():
        refuse_if_busy(ledger)
        return _begin(ledger, name, options, actor)


def _begin(ledger: Ledger, name: OperationName, options: dict[str, Any], actor: str) -> Operation:
    operation = Operation(name, uuid.uuid4().hex, actor, now(), options=options)
    ledger.facts.put(_FACTS + name, asdict(operation))
    ledger.access_log.add(actor, name, **options)
    return operation


def is_requested(ledger: Ledger) -> bool:
    return any(each.active and each.taken_at is None for each in _stored(ledger))


def take_request(ledger: Ledger, lease: str | None = None) -> Operation | None:
    """Gives each request to one caller only."""
    if not is_requested(ledger):
        return None
    with ledger.write():
        waiting = next((each for each in _stored(ledger) if each.active and each.taken_at is None), None)
        return waiting and update(ledger, waiting.id, taken_at=now(), lease=lease)


def update(ledger: Ledger, operation_id: str, **values: Any) -> Operation | None:
    """Changes nothing once it has ended, or another has taken its place."""
    with ledger.write():
        if not (current := next((each for each in _stored(ledger) if each.id == operation_id and each.active), None)):
            return None
        changed = replace(current, **values)
        ledger.facts.set(_FACTS + changed.name, asdict(changed))
        return changed


def end(ledger: Ledger, operation_id: str, state: State, outcome: str) -> None:
    update(ledger, operation_id, state=state, outcome=outcome, ended_at=now())


def advance(ledger: Ledger, operation_id: str, stage: str, more: int, total: int) -> None:
    """For one whose steps do not know of each other."""
    with ledger.write():
        done = sum(each.done for each in _stored(ledger) if each.id == operation_id)
        update(ledger, operation_id, state="running", stage=stage, done=min(done + more, total), total=total)


def unfinished(ledger: Ledger) -> list[Operation]:
    """As recorded, whether their workers live or not."""
    return [each for each in _stored(ledger) if each.active]


def forget(ledger: Ledger, name: OperationName) -> None:
    ledger.facts.set(_FACTS + name, None)


class Tracker:
    """For the process that does the work."""

    def __init__(self, ledger: Ledger, operation_id: str) -> None:
        self._ledger = ledger
        self._id = operation_id
        self._stage: str | None = None
        self._next_write = 0.0

    def report(self, stage: str, done: int, total: int) -> None:
        if stage != self._stage or time.monotonic() >= self._next_write:
            update(self._ledger, self._id, stage=stage, done=done, total=total)
            self._stage, self._next_write = stage, time.monotonic() + _SECONDS_BETWEEN_WRITES

    def works_on(self, generation: str) -> None:
        update(self._ledger, self._id, generation=generation)

    def end(self, state: State, outcome: str) -> None:
        end(self._ledger, self._id, state, outcome)


def failure_of(error: Exception) -> str:
    """Other libraries' messages may quote text."""
    return str(error) if isinstance(error, IngestError) else f"{type(error).__name__}; the log has the traceback"


@dataclass(frozen=True)
class Origin:
    actor: str
    run_id: str | None = None
    request: str | None = None
    """The id of the operation that this run was started for."""


@contextmanager
def tracked(services: Services, name: OperationName, origin: Origin, **options: Any) -> Iterator[Tracker]:
    """Records a failure or a stop itself. The caller says how it ended otherwise."""
    ledger = services.ledger
    with leased(services, name, origin.run_id) as lease:
        running = {"state": "running", "lease": lease.id, "run_id": origin.run_id, "taken_at": now()}
        with ledger.write():
            if not (origin.request and (operation := update(ledger, origin.request, **running))):
                given = {key: value for key, value in options.items() if value is not None}
                operation = _begin(ledger, name, given, origin.actor)
                update(ledger, operation.id, **running)
        tracker = Tracker(ledger, operation.id)
        try:
            yield tracker
        except BaseException as error:
            # With the ledger away, the lapse of the lease tells of the end.
            with suppress(TransientError):
                if isinstance(error, Exception):
                    tracker.end("failed", failure_of(error))
                else:
                    tracker.end("terminated", TERMINATED)
            raise
