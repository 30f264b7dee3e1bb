"""How far an operation has come, and what has become of the last reindex."""

import shlex
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from typing import Any

from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.domain.documents import Stage
from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.domain.generations import Generation, GenerationState
from rag_ingest_dagster.engine.plans import FILLING, INDEXING
from rag_ingest_dagster.engine.tracking import Operation, latest, operations
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.documents import serving

AUDITING, CHECKING = "Auditing", "Checking again"
SCORING, SWAPPING = "Scoring", "Swapping"

# The part of the whole, in percent, that each stage stands for.
_CHANGE_SPANS = {FILLING: (1, 85), AUDITING: (85, 90), CHECKING: (90, 91), SCORING: (91, 98), SWAPPING: (98, 100)}
_SPANS = {"audit": {AUDITING: (0, 100)}, "repair": {AUDITING: (0, 50), INDEXING: (50, 75), CHECKING: (75, 100)}}
# The share of a document's work that is done once it is cut, and once it is embedded.
_CUT, _EMBEDDED = 0.1, 0.85
_STOPPED = ("failed", "terminated", "interrupted")


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    """Documents, while a generation is filled."""
    percent: int
    """Of the whole operation."""


def _share_done(percent: int) -> float:
    start, end = Stage.EMBEDDING.percent(0), Stage.EMBEDDING.percent(1)
    if percent < Stage.CHUNKING.percent(1):
        return 0
    return _CUT + (_EMBEDDED - _CUT) * min(max(percent - start, 0) / (end - start), 1)


def _filled(ledger: Ledger, generation: str) -> tuple[float, int]:
    """Read from the marks, since one batch takes thousands of documents and reports only at its end."""
    with ledger.snapshot():
        stages, total = ledger.work.stages(generation), ledger.documents.count(serving())
    return max(total - sum(count * (1 - _share_done(percent)) for percent, count in stages.items()), 0), total


def _progress(name: str, stage: str | None, done: float, total: int) -> Progress:
    start, end = _SPANS.get(name, _CHANGE_SPANS).get(stage or "", (0, 0))
    return Progress(int(done), total, int(start + (end - start) * min(done / max(total, 1), 1)))


def progress_of(ledger: Ledger, operation: Operation) -> Progress:
    if operation.state in ("succeeded", "held"):
        return Progress(operation.total, operation.total, 100)
    if operation.active and operation.stage == FILLING and operation.generation:
        return _progress(operation.name, FILLING, *_filled(ledger, operation.generation))
    return _progress(operation.name, operation.stage, operation.done, operation.total)


@contextmanager
def following(worker: Worker, show: Callable[[str, float, int], None], seconds: float) -> Iterator[None]:
    """Shows the worker's stage and how far it is: at each new stage, and from a thread within a long one."""
    ledger, ended, newest = worker.services.ledger, threading.Event(), ("", 0, 0)

    def note(stage: str, done: int, total: int) -> None:
        nonlocal newest
        before, newest = newest[0], (stage, done, total)
        if stage != before:
            show(*newest)

    def follow() -> None:
        while not ended.wait(seconds):
            stage, done, total = newest
            with suppress(IngestError):
                for operation in operations(ledger) if stage == FILLING else ():
                    if operation.active and operation.stage == FILLING:
                        done, total, _ = astuple(progress_of(ledger, operation))
                if stage:
                    show(stage, done + ledger.work.mean_percent() / 100, total)

    worker.on_progress, follower = note, threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        ended.set()
        follower.join()


@dataclass(frozen=True)
class ReindexState:
    state: str
    """`queued`, `running`, `ready`, `held`, `failed`, `terminated` or `interrupted`."""
    generation: str | None
    """None until its model has loaded."""
    stage: str | None
    done: int
    total: int
    percent: int
    cause: str | None
    remedy: str | None
    at: str | None
    """When it ended, or else began."""
    run_id: str | None

    @property
    def needs_attention(self) -> bool:
        return self.state in (*_STOPPED, "held")


def reindex_state(ledger: Ledger) -> ReindexState | None:
    """None when no reindex is under way, and none has left anything to do."""
    with ledger.snapshot():
        last, candidate = _unfinished(ledger)
        if last and last.active:
            state, cause, progress = str(last.state), None, progress_of(ledger, last)
        elif candidate:
            state, cause = _fate(candidate, last)
            progress = _progress("reindex", FILLING, *_filled(ledger, candidate.name))
        elif last and last.state in _STOPPED:
            state, cause, progress = last.state, last.outcome, Progress(0, 0, 0)
        else:
            return None
    return ReindexState(
        state=state,
        generation=last.generation if last else candidate.name if candidate else None,
        stage=last.stage if last and last.active else None,
        done=progress.done,
        total=progress.total,
        percent=100 if state in ("ready", "held") else progress.percent,
        cause=cause,
        remedy=_remedy(state, resume_options(ledger)),
        at=to_iso(last.ended_at or last.started_at) if last else None,
        run_id=last.run_id if last else None,
    )


def _unfinished(ledger: Ledger) -> tuple[Operation | None, Generation | None]:
    """The last reindex and the generation that waits, as far as they belong together."""
    last, candidate = latest(ledger, "reindex"), ledger.generations.candidate()
    if last and last.state in _STOPPED and not last.generation:
        # It stopped before it had a generation, and one that an earlier reindex left must not hide that.
        return last, None
    is_past = last and not last.active and last.generation != (candidate and candidate.name)
    return None if is_past else last, candidate


def _fate(candidate: Generation, last: Operation | None) -> tuple[str, str | None]:
    if last and last.state in _STOPPED:
        return last.state, last.outcome
    if candidate.state == GenerationState.BUILDING:
        return "interrupted", "no reindex is filling it"
    return candidate.state.value, candidate.note


def resume_options(ledger: Ledger) -> dict[str, Any]:
    """What a reindex must be given to go on with the last one. `force` is not carried over."""
    last, candidate = _unfinished(ledger)
    given = last.options if last else {}
    options = {name: given[name] for name in ("model", "chunk_tokens", "gate", "team_id", "swap") if name in given}
    return options | ({"model": candidate.model.name, "chunk_tokens": candidate.chunk_tokens} if candidate else {})


def _remedy(state: str, options: dict[str, Any]) -> str | None:
    if state == "ready":
        return "`rag-ingest promote` makes it live; `rag-ingest discard` drops it"
    if state == "held":
        return "`rag-ingest promote --force` takes it all the same; `rag-ingest discard` drops it"
    if state not in _STOPPED:
        return None
    flags = {"model": "--model", "chunk_tokens": "--chunk-tokens", "gate": "--gate", "team_id": "--team"}
    words = [word for name, flag in flags.items() if name in options for word in (flag, str(options[name]))]
    command = shlex.join(["rag-ingest", "reindex", *words, *([] if options.get("swap", True) else ["--no-swap"])])
    return f"`{command}` resumes it; `rag-ingest discard` gives it up"
