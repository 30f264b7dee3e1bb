"""What `/metrics` holds. All but the API's own figures are read from the ledger at each scrape."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.pipeline.batch import live_targets
from rag_ingest_dagster.pipeline.health import consumers, last_ticks
from rag_ingest_dagster.pipeline.listing import count_by_status
from rag_ingest_dagster.pipeline.services import Services
from rag_ingest_dagster.web.probes import Probes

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
        yield _by(GaugeMetricFamily, "rag_part_up", "Whether a part answers.", "part", self._probes.parts())

        positions = consumers(services)
        lags = {name: position["lag"] for name, position in positions.items()}
        yield _by(GaugeMetricFamily, "rag_consumer_lag", "Messages that wait in NATS.", "consumer", lags)
        expired = {name: position.get("expired", 0) for name, position in positions.items()}
        yield _by(CounterMetricFamily, "rag_expired_messages", "Left NATS uncaptured.", "consumer", expired)
        ticks = {name: tick.time / SECOND for name, tick in last_ticks(services).items()}
        yield _by(GaugeMetricFamily, "rag_sensor_last_tick_timestamp_seconds", "Each last tick.", "sensor", ticks)

        backlog = ledger.work.backlog(live_targets(services))
        age = (now() - backlog.since) / SECOND if backlog.since else 0
        yield GaugeMetricFamily("rag_backlog_documents", "Documents with work left.", backlog.documents)
        yield GaugeMetricFamily("rag_backlog_age_seconds", "How long the oldest of them has waited.", age)
        counts = {status.value: count for status, count in count_by_status(services).items()}
        yield _by(GaugeMetricFamily, "rag_documents", "Documents by status.", "status", counts)
        yield GaugeMetricFamily("rag_dead_letters", "Events not understood.", ledger.journal.count_dead_letters())


def _by(
    kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, about: str, label: str, values: Mapping[str, float]
) -> Metric:
    family = kind(name, about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], float(value))
    return family
