"""What is known of one part or check of the installation."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from rag_ingest_dagster.domain.clock import now, to_iso


class State(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    OFF = "off"
    """Switched off on purpose."""
    UNKNOWN = "unknown"
    """Nobody has looked, or not lately."""


@dataclass(frozen=True)
class Finding:
    name: str
    state: State
    summary: str
    remedy: str | None = None
    value: float | None = None
    """None where there is no figure, or none that is known."""
    at: int | None = field(default_factory=now)
    """When it was last looked at."""
    since: int | None = None
    """When it was first seen in this state."""

    @property
    def alarming(self) -> bool:
        return self.state in (State.WARNING, State.FAILED)

    @property
    def sentence(self) -> str:
        return "; ".join(filter(None, [self.summary, self.remedy]))

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"at": self.at and to_iso(self.at), "since": self.since and to_iso(self.since)}


def spoken(seconds: float) -> str:
    if seconds < 120:
        return f"{round(seconds)} s"
    return f"{round(seconds / 60)} min" if seconds < 7200 else f"{round(seconds / 3600)} h"
