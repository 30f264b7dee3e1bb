"""Operations and teams' replays: who asked for each, how far it is, and how it ended.

The ledger has a record of the latest of each, so every process sees it. One that was requested is taken as a mark is:
under a lease, and again if that lease lapses.
"""

import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import IngestError, SetupError, TransientError
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.access_log import OperationName
from rag_ingest_dagster.stores.ledger.facts import Fact

Name = OperationName | Literal["replay"]
State = Literal["queued", "running", "succeeded", "held", "failed", "terminated", "interrupted"]

TERMINATED = "it was told to stop"
DIED = "its process was killed, or lost the ledger"
_OPERATIONS = Fact["Operation"]("operation:", read=lambda stored: Operation(**stored), write=asdict)
# There may be one for each team, so those that have ended are kept out of the way of the others.
_ENDED_REPLAYS = Fact["Operation | None"](
    "replayed:", read=lambda stored: stored and Operation(**stored), write=lambda ended: ended and asdict(ended)
)
_TRIES = 3
_SECONDS_BETWEEN_WRITES = 0.5


@dataclass(frozen=True)
class Operation:
    name: Name
    id: str
    actor: str
    started_at: int
    state: State = "queued"
    options: dict[str, Any] = field(default_factory=dict)
    taken_at: int | None = None
    tries_left: int = 0
    """How many more workers may take it up, should the one before die. A command's own has none."""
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


class RequestTakenError(SetupError):
    pass


def _stored(ledger: Ledger) -> list[Operation]:
    return sorted(ledger.facts.under(_OPERATIONS).values(), key=lambda each: -each.started_at)


def _save(ledger: Ledger, operation: Operation) -> Operation:
    team = operation.options["team_id"] if operation.name == "replay" else ""
    if team and not operation.active:
        ledger.facts.remove(_OPERATIONS.of(operation.name + team))
        ledger.facts.put(_ENDED_REPLAYS.of(team), operation)
    else:
        ledger.facts.set(_OPERATIONS.of(operation.name + team), operation)
    return operation


def _current(ledger: Ledger) -> list[Operation]:
    """Newest first. One whose worker has died waits again or says so, though nobody has recorded that."""
    with ledger.snapshot():
        stored, alive = _stored(ledger), {lease.id for lease in ledger.leases.all() if lease.expires_at >= now()}
    return [_orphaned(each) if each.state == "running" and each.lease not in alive else each for each in stored]


def _orphaned(operation: Operation) -> Operation:
    return (
        replace(operation, state="queued")
        if operation.tries_left
        else replace(operation, state="interrupted", outcome=DIED)
    )


def operations(ledger: Ledger) -> list[Operation]:
    """The latest of each name, newest first, without the replays."""
    return [each for each in _current(ledger) if each.name != "replay"]


def latest(ledger: Ledger, name: OperationName) -> Operation | None:
    return next((each for each in operations(ledger) if each.name == name), None)


def last_replay(ledger: Ledger, team_id: str) -> Operation | None:
    with ledger.snapshot():
        replays = (each for each in _current(ledger) if each.name == "replay" and each.options["team_id"] == team_id)
        ended = ledger.facts.get(_ENDED_REPLAYS.of(team_id))
    return next(replays, ended)


def refuse_if_busy(ledger: Ledger) -> None:
    if other := next((each for each in operations(ledger) if each.active), None):
        raise SetupError(f"the {other.name} that {other.actor} started is {other.state}; wait for it to end")


def request(ledger: Ledger, name: OperationName, options: dict[str, Any], actor: str) -> Operation:
    """Leaves an operation for whoever works the queue of requests."""
    with ledger.write():
        refuse_if_busy(ledger)
        return _begin(ledger, name, options, actor, _TRIES)


def request_replay(ledger: Ledger, team_id: str, actor: str) -> Operation:
    """A team has one unfinished replay at most."""
    with ledger.write():
        last = last_replay(ledger, team_id)
        return last if last and last.active else _begin(ledger, "replay", {"team_id": team_id}, actor, _TRIES)


def _begin(ledger: Ledger, name: Name, options: dict[str, Any], actor: str, tries: int = 0) -> Operation:
    if name != "replay":
        ledger.access_log.add(actor, name, **options)
    return _save(ledger, Operation(name, str(uuid.uuid4()), actor, now(), options=options, tries_left=tries))


def next_requests(ledger: Ledger) -> list[Operation]:
    """The operation and the replay whose turn it is, unless one of its kind is running."""
    active = [each for each in reversed(_current(ledger)) if each.active]
    kinds = ([each for each in active if (each.name == "replay") == replays] for replays in (False, True))
    return [kind[0] for kind in kinds if kind and all(each.state == "queued" for each in kind)]


def update(ledger: Ledger, operation_id: str, **values: Any) -> None:
    """Changes nothing once it has ended, or another has taken its place."""
    with ledger.write():
        for current in _stored(ledger):
            if current.id == operation_id and current.active:
                _save(ledger, replace(current, **values))


def end(ledger: Ledger, operation_id: str, state: State, outcome: str) -> None:
    update(ledger, operation_id, state=state, outcome=outcome, ended_at=now())


def forget(ledger: Ledger, name: OperationName) -> None:
    ledger.facts.remove(_OPERATIONS.of(name))


def _with_runs(ledger: Ledger) -> list[Operation]:
    return [each for each in (*_stored(ledger), *ledger.facts.under(_ENDED_REPLAYS).values()) if each and each.run_id]


def run_ids(ledger: Ledger) -> list[str]:
    return [str(each.run_id) for each in _with_runs(ledger)]


def forget_runs(ledger: Ledger, lost: Collection[str]) -> None:
    with ledger.write():
        for operation in _with_runs(ledger):
            if operation.run_id not in lost:
                continue
            if operation.name == "replay" and not operation.active:
                # Not by `_save`, which would remove the team's next replay.
                ledger.facts.put(_ENDED_REPLAYS.of(operation.options["team_id"]), replace(operation, run_id=None))
            else:
                _save(ledger, replace(operation, run_id=None))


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


class HostStopping(BaseException):
    """The worker's process is being stopped, as against its operation. A request then waits for the next worker."""


@contextmanager
def tracked(
    ledger: Ledger,
    settings: Settings,
    name: Name,
    actor: str,
    run_id: str | None,
    request: str | None,
    options: dict[str, Any],
) -> Iterator[Tracker]:
    """Takes the request, or begins an operation. It records a failure or a stop; the caller says any other end."""
    with leased(ledger, settings, name, run_id) as lease:
        with ledger.write():
            if request:
                operation = next((each for each in next_requests(ledger) if each.id == request), None)
            else:
                operation = _begin(
                    ledger, name, {key: each for key, each in options.items() if each is not None}, actor
                )
            if not operation:
                raise RequestTakenError("another worker has taken this request")
            taken = {"lease": lease.id, "run_id": run_id, "taken_at": now()}
            update(ledger, operation.id, state="running", tries_left=max(operation.tries_left - 1, 0), **taken)
        tracker = Tracker(ledger, operation.id)
        try:
            yield tracker
        except BaseException as error:
            # With the ledger away, the lapse of the lease tells of the end.
            with suppress(TransientError):
                if isinstance(error, Exception):
                    tracker.end("failed", failure_of(error))
                elif request and isinstance(error, HostStopping):
                    update(ledger, request, state="queued", tries_left=_TRIES)
                else:
                    tracker.end("terminated", TERMINATED)
            raise
        tracker.end("succeeded", "there was nothing to do")
