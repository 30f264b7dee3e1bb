"""What `/metrics` holds. All but the API's own figures are read from the ledger at each scrape.

A figure that is not known has no sample.
"""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from rag_ingest_dagster.capture.positions import consumers
from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.domain.health import Finding, State
from rag_ingest_dagster.engine.batch import live_targets
from rag_ingest_dagster.engine.hosts import serving_runs
from rag_ingest_dagster.engine.ticks import last_ticks
from rag_ingest_dagster.health.connections import list_connections
from rag_ingest_dagster.health.health import health, parts_of
from rag_ingest_dagster.health.indexes import STORES, faults_of, proof_of
from rag_ingest_dagster.health.listing import count_by_status
from rag_ingest_dagster.health.probes import Probes
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.stores.ledger.activity import DELAY_BOUNDS

_SEARCH_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.2, 0.4, 1, 2.5, 10)


class Metrics(Collector):
    def __init__(self, services: Services, probes: Probes) -> None:
        self._services, self._probes = services, probes
        self._registry = registry = CollectorRegistry()
        self.search_seconds = Histogram(
            "rag_search_seconds", "How long searches take.", ["mode"], buckets=_SEARCH_BUCKETS, registry=registry
        )
        self.answers = Counter("rag_http_responses", "The API's answers.", ["status"], registry=registry)
        registry.register(self)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        services, ledger = self._services, self._services.ledger
        measured = self._probes.findings()
        findings = {each.name: each for each in health(services, measured, probes=self._probes)}
        yield from _of_findings(findings)
        yield from self._of_indexes(findings)
        yield from _of_connections({each["connection"]: each for each in list_connections(ledger)})

        positions, unread = consumers(services.ledger), self._probes.unread(measured)
        lags = unread.lags if unread else {}
        yield _by(GaugeMetricFamily, "rag_consumer_lag", "Messages that wait in NATS.", "consumer", lags)
        yield GaugeMetricFamily("rag_consumer_wait_seconds", "The longest wait in NATS.", unread and unread.seconds)
        expired = {name: position.get("expired", 0) for name, position in positions.items()}
        yield _by(CounterMetricFamily, "rag_expired_messages", "Left NATS uncaptured.", "consumer", expired)
        ticks = {name: tick.time / SECOND for name, tick in last_ticks(services.ledger.facts).items()}
        yield _by(GaugeMetricFamily, "rag_sensor_last_tick_timestamp_seconds", "Each last tick.", "sensor", ticks)

        backlog = ledger.work.backlog(live_targets(services.ledger))
        age = (now() - backlog.since) / SECOND if backlog.since else 0
        yield GaugeMetricFamily("rag_backlog_documents", "Documents with work left.", backlog.documents)
        yield GaugeMetricFamily("rag_backlog_age_seconds", "How long the oldest of them has waited.", age)
        delays = ledger.activity.totals()
        buckets = list(zip([*map(str, DELAY_BOUNDS), "+Inf"], accumulate(delays.counts), strict=True))
        yield HistogramMetricFamily("rag_freshness_seconds", "From publish to searchable.", buckets, delays.seconds)
        live = serving_runs(ledger, services.settings.lease_seconds)
        yield GaugeMetricFamily("rag_live_runs", "Live runs at work.", len(live))
        counts = {status.value: count for status, count in count_by_status(services.ledger).items()}
        yield _by(GaugeMetricFamily, "rag_documents", "Documents by status.", "status", counts)
        yield GaugeMetricFamily("rag_dead_letters", "Events not understood.", ledger.journal.count_dead_letters())

    def _of_indexes(self, findings: Mapping[str, Finding]) -> Iterator[Metric]:
        ledger = self._services.ledger
        faults = GaugeMetricFamily("rag_index_faults", "What differs from the ledger.", labels=["store", "fault"])
        for store in STORES:
            if findings[f"{store}_matches_ledger"].state != State.UNKNOWN:
                for fault, count in faults_of(ledger, store).items():
                    faults.add_metric([store, fault], count)
        yield faults
        proofs = {store: proof_of(ledger, store) for store in STORES}
        shares = {store: min(each.verified / each.documents, 1) for store, each in proofs.items() if each.documents}
        yield _by(GaugeMetricFamily, "rag_proof_verified_ratio", "Of all documents, in this pass.", "store", shares)
        audits = {store: each.audited_at / SECOND for store, each in proofs.items() if each.audited_at}
        yield _by(GaugeMetricFamily, "rag_audit_timestamp_seconds", "Each last whole audit.", "store", audits)


def _of_connections(views: Mapping[str, Mapping[str, Any]]) -> Iterator[Metric]:
    up = {name: not each["problem"] for name, each in views.items()}
    yield _by(GaugeMetricFamily, "rag_connection_up", "Whether a connection works.", "connection", up)
    lags = {name: each["lag_seconds"] for name, each in views.items() if each["lag_seconds"] is not None}
    yield _by(GaugeMetricFamily, "rag_connection_lag_seconds", "Since it had every message.", "connection", lags)
    unread = {name: len(each["unreadable"]) for name, each in views.items()}
    yield _by(GaugeMetricFamily, "rag_connection_unreadable_channels", "What it cannot read.", "connection", unread)


def _of_findings(findings: Mapping[str, Finding]) -> Iterator[Metric]:
    parts = parts_of(list(findings.values()))
    up = {part: state == "ok" for part, state in parts.items()}
    yield _by(GaugeMetricFamily, "rag_part_up", "Whether a part works.", "part", up)
    off = {name.removesuffix("_sensor"): state == "off" for name, state in parts.items() if name.endswith("_sensor")}
    yield _by(GaugeMetricFamily, "rag_sensor_off", "Whether it has been switched off.", "sensor", off)
    states = GaugeMetricFamily("rag_check_state", "1 for the state that a finding is in.", labels=["check", "state"])
    for name, finding in findings.items():
        for state in State:
            states.add_metric([name, state], finding.state == state)
    yield states
    times = {name: each.at / SECOND for name, each in findings.items() if each.at}
    yield _by(GaugeMetricFamily, "rag_check_timestamp_seconds", "When it was last looked at.", "check", times)
    yield GaugeMetricFamily("rag_disk_free_bytes", "On the fullest local disk.", findings["disk"].value)


def _by(
    kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, about: str, label: str, values: Mapping[str, float]
) -> Metric:
    family = kind(name, about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], float(value))
    return family
