"""Keeps the record of health: asks the parts and NATS, takes the proof's samples, and calls the webhook.

The live run does this, since it has every connection open. Without one the API does, or else `health_sensor`.
"""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx

from rag_ingest_dagster.capture.unread import ask_unread
from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.domain.errors import IngestError, TransientError
from rag_ingest_dagster.domain.health import Finding, State
from rag_ingest_dagster.engine.faults import without_text
from rag_ingest_dagster.health.disk import DISK
from rag_ingest_dagster.health.health import health
from rag_ingest_dagster.health.indexes import STORES, proof_of
from rag_ingest_dagster.health.probes import Probes
from rag_ingest_dagster.health.signs import UNREAD, reads_streams, waiting_now
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local.processes import recorded
from rag_ingest_dagster.local.servers import restart_nats, running_url
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.sources.nats_link import NatsLink
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact
from rag_ingest_dagster.upkeep.housekeeping import await_housekeeping
from rag_ingest_dagster.upkeep.proof import prove

_ROUND_SECONDS = 30
_LAST_ROUND = Fact[tuple[str | None, int]]("watch", (None, 0), tuple)
_TOLD = Fact[dict[str, str]]("alerted", {})
_TELLING_SINCE = Fact[int]("alerting:", 0)
# Then whoever was calling the webhook is taken for dead.
_TELLING_SECONDS = 60


class Watch:
    def __init__(self, services: Services, keeper: str, *, stands_in: bool = True, after_seconds: float = 0) -> None:
        """One that `stands_in` lets the others miss a round before it takes over."""
        self._services, self._keeper, self._stands_in = services, keeper, stands_in
        self._seconds = min(_ROUND_SECONDS, services.settings.proof_seconds)
        self._next_round = time.monotonic() + after_seconds
        self._probes = Probes(services)
        self._recorded: dict[str, str] = {}
        self._unrecorded: dict[str, str] = {}
        """What the webhook was told while the ledger could not note it."""

    def keep(self) -> None:
        """Makes a round when it is time for one. A serving worker calls this as one of its chores."""
        if (started := time.monotonic()) >= self._next_round:
            self.round_if_due()
            self._next_round = max(started + self._seconds, time.monotonic() + self._seconds / 2)

    def round_if_due(self) -> None:
        try:
            if self._is_due():
                self.round()
        except Exception as error:
            log("watch_failed", logging.WARNING, reason=str(without_text(error)))

    def _is_due(self) -> bool:
        with suppress(IngestError):
            keeper, at = self._services.ledger.facts.get(_LAST_ROUND)
            return not self._stands_in or keeper == self._keeper or now() - at > 2 * self._seconds * SECOND
        return True

    def round(self) -> list[Finding]:
        """A ledger that takes no writes, as on a full disk, keeps nothing from the webhook."""
        services, measured = self._services, self._probes.findings()
        if all(each.state == State.OK for each in measured if each.name == "ledger"):
            with suppress(IngestError):
                services.ledger.facts.put(_LAST_ROUND, (self._keeper, now()))
                if self._probes.asked:
                    services.ledger.facts.put(UNREAD, self._probes.asked)
                if waiting := waiting_now(services.ledger, self._probes.unread(measured)):
                    services.ledger.activity.add(backlog=waiting)
                await_housekeeping(services.ledger)
                if self._proof_is_due():
                    prove(services)
        found = health(services, measured, probes=self._probes)
        findings = [each if each.since else replace(each, since=now()) for each in found]
        with suppress(IngestError):
            services.ledger.health.record(findings)
        self.tell(findings)
        _revive_nats(services.nats, services.settings, findings)
        return findings

    def _proof_is_due(self) -> bool:
        oldest = min(proof_of(self._services.ledger, store).sampled_at or 0 for store in STORES)
        # Rounds are not punctual, and one that came a moment early would double the pause.
        return (now() - oldest) / SECOND >= self._services.settings.proof_seconds - self._seconds / 2

    def tell(self, findings: Iterable[Finding]) -> None:
        """Of each finding that has begun to warn or fail. A call that fails is made again in the next round."""
        if not self._services.settings.alert_webhook:
            return
        with suppress(IngestError):
            self._note_told()
        for finding in findings:
            # Trouble that goes out of sight for a while is the same trouble when it is seen again.
            if finding.state != State.UNKNOWN and self._is_news(finding) and self._claim(finding):
                if not finding.alarming or tell_webhook(self._services.settings, finding):
                    self._unrecorded[finding.name] = finding.state
                with suppress(IngestError):
                    self._note_told()
                    self._services.ledger.facts.remove(_TELLING_SINCE.of(finding.name))

    def _note_told(self) -> None:
        note_told(self._services.ledger, self._unrecorded)
        self._unrecorded, self._recorded = {}, self._services.ledger.facts.get(_TOLD)

    def _is_news(self, finding: Finding) -> bool:
        return (self._recorded | self._unrecorded).get(finding.name, State.OK) != finding.state

    def _claim(self, finding: Finding) -> bool:
        """After a start, the API, the live run and the sensor may all make a round at once. One of them tells."""
        with suppress(IngestError), (ledger := self._services.ledger).write():
            self._recorded, telling = ledger.facts.get(_TOLD), _TELLING_SINCE.of(finding.name)
            if not self._is_news(finding) or now() - ledger.facts.get(telling) < _TELLING_SECONDS * SECOND:
                return False
            ledger.facts.put(telling, now())
        return True


def _revive_nats(nats: NatsLink, settings: Settings, findings: Iterable[Finding]) -> None:
    """A NATS that has met a full disk goes on running, but stores and delivers nothing until it is started again."""
    failed = {each.name for each in findings if each.state == State.FAILED}
    if settings.nats_url or failed & {"nats", DISK, "lake", "ledger"} != {"nats"}:
        return
    if (server := recorded(settings, "nats")) and server.ready:
        try:
            # Once more, so that one slow answer restarts nothing.
            nats.ask(lambda client: client.flush())
        except TransientError:
            restart_nats(settings, server)


def tell_webhook(settings: Settings, finding: Finding, **details: str | None) -> bool:
    text = f"{finding.name} {'failed' if finding.state == State.FAILED else 'warns'}: {finding.sentence}"
    about = {"check": finding.name, "state": finding.state, "remedy": finding.remedy}
    return alert(settings, "check_failed", text, **about, **details)


def note_told(ledger: Ledger, states: dict[str, str]) -> None:
    if states:
        with ledger.write():
            ledger.facts.put(_TOLD, ledger.facts.get(_TOLD) | states)


def note_unread(ledger: Ledger, nats: NatsLink, settings: Settings) -> None:
    """It starts no server, and creates no consumer in an installation that has never read the streams."""
    if (settings.nats_url or running_url(settings, "nats")) and reads_streams(ledger):
        with suppress(IngestError):
            ledger.facts.put(UNREAD, ask_unread(ledger, nats))


def alert(settings: Settings, kind: str, text: str, **details: Any) -> bool:
    """Says whether there is no need to try again. `text` is the field that chat services show."""
    if not settings.alert_webhook:
        return True
    try:
        body = {"text": f"rag-ingest: {text}", "kind": kind, **details}
        httpx.post(settings.alert_webhook.get_secret_value(), json=body, timeout=10).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        # The error's own message holds the URL, which is the webhook's secret.
        log("alert_failed", logging.ERROR, kind=kind, cause=type(error).__name__)
        return False
    return True
