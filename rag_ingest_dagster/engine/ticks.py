"""When each sensor last ticked, and how Dagster has each schedule and sensor, for the record of health."""

from collections.abc import Iterable
from typing import NamedTuple

from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.stores.ledger.facts import Fact, Facts

_TICKS = Fact["Tick"]("sensor:", read=lambda stored: Tick(*stored))
_SWITCHED_OFF = Fact[list[str]]("sensors_off", [])
AUTOMATION = Fact["Automation"](
    "automation",
    (0, 0, {}),
    lambda stored: Automation(stored[0], stored[1], {name: Trigger(*each) for name, each in stored[2].items()}),
)

# A tick may take a minute before Dagster gives it up.
_SILENT_SECONDS = 90


class Tick(NamedTuple):
    time: int
    notice: str | None

    @property
    def age(self) -> float:
        return (now() - self.time) / SECOND

    @property
    def recent(self) -> bool:
        return self.age < _SILENT_SECONDS


class Trigger(NamedTuple):
    """A schedule or a sensor."""

    on: bool
    failing: bool = False
    """Its ticks end in an error."""
    silent: bool = False
    failed_run_at: int | None = None
    """When the last run of a schedule's job was created, if it failed or was terminated."""


class Automation(NamedTuple):
    at: int
    """When Dagster was asked."""
    watched_since: int
    """Since when it has been asked without a pause."""
    triggers: dict[str, Trigger]
    """By their names without a prefix."""


def record_tick(facts: Facts, sensor: str, notice: str | None) -> None:
    facts.put(_TICKS.of(sensor), Tick(now(), notice))


def last_ticks(facts: Facts) -> dict[str, Tick]:
    return facts.under(_TICKS)


def forget_ticks(facts: Facts) -> None:
    """For sensors that were stopped on purpose."""
    for sensor in last_ticks(facts):
        facts.set(_TICKS.of(sensor), None)


def note_switched_off(facts: Facts, sensors: Iterable[str]) -> None:
    """By Dagster's names. Only Dagster knows, and it outlasts a restart, as the switch does."""
    off, before = sorted(name.removesuffix("_sensor") for name in sensors), switched_off(facts)
    if off != before:
        for sensor, tick in last_ticks(facts).items():
            # Until its first tick, one that is on again would look as if it had stopped by itself.
            if sensor in before and sensor not in off and not tick.recent:
                facts.put(_TICKS.of(sensor), None)
        facts.put(_SWITCHED_OFF, off)


def switched_off(facts: Facts) -> list[str]:
    return facts.get(_SWITCHED_OFF)
