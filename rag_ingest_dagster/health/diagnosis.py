"""Tries each part as a run would, and says how to mend those that fail."""

import logging
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

from rag_ingest_dagster.capture.scan import scan_notice
from rag_ingest_dagster.capture.streams import uncaptured
from rag_ingest_dagster.connections.session import check
from rag_ingest_dagster.domain.channels import some_names
from rag_ingest_dagster.domain.connections import Connection
from rag_ingest_dagster.domain.errors import DoubtError, IngestError, SetupError
from rag_ingest_dagster.domain.health import State, spoken
from rag_ingest_dagster.engine.ticks import last_ticks
from rag_ingest_dagster.health.connections import list_connections
from rag_ingest_dagster.health.disk import disk_finding
from rag_ingest_dagster.health.status import without_secrets
from rag_ingest_dagster.indexing.generations.build import reindex_notice
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.text.extraction.versions import lacking_ocr_languages


class Finding(NamedTuple):
    name: str
    state: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    remedy: str | None = None


class _Probe(NamedTuple):
    name: str
    attempt: Callable[[], str]
    remedy: str
    """For an outage. A `SetupError` brings its own."""
    needs: tuple[str, ...] = ("ledger",)


def diagnose(
    services: Services, open_dagster: Callable[[], None], trips: Mapping[str, Callable[[], str]] | None = None
) -> list[Finding]:
    """Each of the round trips follows the check of its name, unless that one failed."""

    checks = _Checks(services)

    def dagster() -> str:
        open_dagster()
        return "its settings load, and its storage answers"

    probes = [
        _Probe("disk", checks.disk, "check RAG_HOME", ()),
        _Probe("lake", checks.lake, "check RAG_LAKE_URL and RAG_S3_*, and that the lake exists and may be written", ()),
        _Probe("ledger", checks.ledger, "start the database, or correct RAG_LEDGER_URL", ("lake",)),
        _Probe("buckets", checks.buckets, "check RAG_BUCKET_URL, RAG_DISKS and RAG_S3_*"),
        _Probe("nats", checks.nats, "start NATS with JetStream, or correct RAG_NATS_URL"),
        _Probe("milvus", checks.milvus, "start Milvus, or correct RAG_MILVUS_URI"),
        _Probe("graph", checks.graph, "start Neo4j, or correct RAG_NEO4J_URI"),
        _Probe("model", checks.model, "check RAG_EMBED_*; a model's first use needs the network"),
        _Probe("ocr", checks.ocr, "install tesseract-ocr again", ()),
        _Probe("profiles", checks.profiles, "check RAG_PROFILE_URL", ()),
        _Probe(
            "dagster", dagster, "check RAG_DAGSTER_HOME's dagster.yaml, and the variables and database it names", ()
        ),
        _Probe("sensors", checks.sensors, "see the daemon's log"),
    ]
    # Without a ledger there is no telling which there are.
    with suppress(Exception):
        for each in services.ledger.connections.all():
            probes.append(_Probe(each.id, partial(checks.connection, each), "see that the service can be reached"))
    remedies = {probe.name: probe.remedy for probe in probes}
    probes += [
        _Probe(f"{name} round trip", trip, remedies[name], needs=(name, "ledger"))
        for name, trip in (trips or {}).items()
    ]
    findings: dict[str, Finding] = {}
    for probe in probes:
        if missing := next((name for name in probe.needs if findings[name].state in ("failed", "skipped")), None):
            findings[probe.name] = Finding(probe.name, "skipped", f"it needs the {missing}")
        else:
            findings[probe.name] = _try(probe)
    return list(findings.values())


def _try(probe: _Probe) -> Finding:
    try:
        return Finding(probe.name, "ok", probe.attempt())
    except (DoubtError, SetupError) as error:
        cause, _, remedy = str(error).partition("; ")
        return Finding(
            probe.name, "warning" if isinstance(error, DoubtError) else "failed", cause, remedy or probe.remedy
        )
    except IngestError as error:
        return Finding(probe.name, "failed", str(error), probe.remedy)
    except Exception as error:
        # A library's own message may quote a URL with its password.
        log("check_failed", logging.ERROR, check=probe.name, error=error)
        return Finding(probe.name, "failed", f"{type(error).__name__}; the log has the traceback", probe.remedy)


class _Checks:
    """Each says what it found, or raises. It opens its own part, since that is what may fail."""

    def __init__(self, services: Services) -> None:
        self._services, self._settings = services, services.settings

    def disk(self) -> str:
        if (found := disk_finding(self._settings)).alarming:
            raise (SetupError if found.state == State.FAILED else DoubtError)(found.sentence)
        return found.summary

    def lake(self) -> str:
        lake, path = self._services.lake, f"doctor-{uuid.uuid4().hex}.json"
        lake.installation_id()
        lake.put(path, {})
        lake.delete(path)
        return f"{lake.location} can be read and written"

    def ledger(self) -> str:
        return f"it belongs with the lake, as installation {self._services.ledger.installation_id}"

    def buckets(self) -> str:
        buckets = self._services.buckets
        stores = [buckets.disk(name) for name in buckets.names]
        for store in stores:
            next(store.list(), None)
        if notice := scan_notice(self._services.ledger, buckets):
            raise DoubtError(notice)
        return f"{', '.join(store.location for store in stores)} can be listed"

    def connection(self, connection: Connection) -> str:
        check(connection)
        (view,) = (each for each in list_connections(self._services.ledger) if each["connection"] == connection.id)
        if view["problem"]:
            raise DoubtError(f"its credentials work here, but elsewhere {view['problem']}")
        lag = "" if view["lag_seconds"] is None else f", with a lag of {spoken(view['lag_seconds'])}"
        unread = some_names([each["name"] or each["channel_id"] for each in view["unreadable"]])
        return (
            f"{connection.account_name} answers; it is {view['state']}{lag}{unread and f', and cannot read {unread}'}"
        )

    def nats(self) -> str:
        nats, url = self._services.nats, self._settings.nats_url
        waiting = uncaptured(self._services.ledger, nats)
        return f"{without_secrets(url) if url else 'embedded'}: {waiting} messages wait in {', '.join(nats.streams)}"

    def milvus(self) -> str:
        ledger, vectors, uri = self._services.ledger, self._services.vectors, self._settings.milvus_uri
        vectors.ping()
        if (live := ledger.generations.live()) and ledger.passages.total(live.name) and not vectors.exists(live):
            raise SetupError(
                f"the collection {live.name} is missing; check RAG_MILVUS_URI, or run `rag-ingest audit --repair`"
            )
        if self._services.parts.store is not None:
            return "your own store answers"
        return f"{without_secrets(uri) if uri else 'the embedded Milvus Lite'} answers"

    def graph(self) -> str:
        self._services.graph.ping()
        return f"{without_secrets(uri)} answers" if (uri := self._settings.neo4j_uri) else "the embedded graph opens"

    def model(self) -> str:
        embedder = self._services.live_embedder()
        (vector,) = embedder.embed_queries(["Is the model well?"])
        if notice := reindex_notice(self._services):
            raise DoubtError(notice)
        return f"{embedder.info.name} gives vectors of {len(vector)} dimensions"

    def ocr(self) -> str:
        if (missing := lacking_ocr_languages(self._settings.ocr_languages)) is None:
            raise SetupError(
                "Tesseract is missing, so scans and pictures fail; install tesseract-ocr (Homebrew: tesseract)"
            )
        if missing:
            packages = " ".join(f"tesseract-ocr-{language.replace('_', '-')}" for language in missing)
            raise SetupError(
                f"Tesseract lacks {', '.join(missing)}; install {packages} (Homebrew: tesseract-lang), "
                "or change RAG_OCR_LANGUAGES"
            )
        return f"Tesseract reads {', '.join(self._settings.ocr_languages).replace('+', ', ')}"

    def profiles(self) -> str:
        if not (url := self._settings.profile_url):
            return "off, since RAG_PROFILE_URL is not set"
        from rag_ingest_dagster.text.chat_endpoint import ChatEndpoint

        ChatEndpoint.of(self._settings, "profile").complete("Answer with an empty JSON object.")
        return f"{without_secrets(url)} answers"

    def sensors(self) -> str:
        if not (ticks := last_ticks(self._services.ledger.facts)):
            raise DoubtError("they are not running, so nothing is captured; start `rag-ingest dev` or the deployment")
        if silent := [name for name, tick in ticks.items() if not tick.recent]:
            raise SetupError(
                f"{' and '.join(silent)} stopped ticking; start Dagster's daemon, or see its log and the UI"
            )
        return f"{' and '.join(ticks)} tick"
