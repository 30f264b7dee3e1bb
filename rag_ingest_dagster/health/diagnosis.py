"""Tries each part as a run would, and says how to mend those that fail."""

import logging
import shutil
import subprocess
import uuid
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from rag_ingest_dagster.capture.scan import scan_notice
from rag_ingest_dagster.domain.errors import DoubtError, IngestError, SetupError
from rag_ingest_dagster.engine.ticks import last_ticks
from rag_ingest_dagster.health.status import without_secrets
from rag_ingest_dagster.indexing.generations.build import reindex_notice
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import MIB, Settings
from rag_ingest_dagster.stores.buckets import Buckets
from rag_ingest_dagster.stores.graph.protocol import GraphStore
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.vectors.protocol import VectorStore

if TYPE_CHECKING:
    from rag_ingest_dagster.sources.nats_link import NatsLink

_LOW_DISK_BYTES = 1024 * MIB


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
    needs: tuple[str, ...] = ()


def diagnose(
    services: Services, open_dagster: Callable[[], None], trips: Mapping[str, Callable[[], str]] | None = None
) -> list[Finding]:
    """Each of the round trips follows the check of its name, unless that one failed."""

    def dagster() -> str:
        open_dagster()
        return "its settings load, and its storage answers"

    probes = [
        _Probe("disk", lambda: _disk(services.settings), "check RAG_HOME"),
        _Probe(
            "lake",
            lambda: _lake(services.lake),
            "check RAG_LAKE_URL and RAG_S3_*, and that the lake exists and may be written",
        ),
        _Probe(
            "ledger", lambda: _ledger(services.ledger), "start the database, or correct RAG_LEDGER_URL", needs=("lake",)
        ),
        _Probe(
            "buckets",
            lambda: _buckets(services.ledger, services.buckets),
            "check RAG_BUCKET_URL, RAG_DISKS and RAG_S3_*",
            needs=("ledger",),
        ),
        _Probe(
            "nats",
            lambda: _nats(services.ledger, services.nats, services.settings),
            "start NATS with JetStream, or correct RAG_NATS_URL",
            needs=("ledger",),
        ),
        _Probe(
            "milvus",
            lambda: _milvus(services.ledger, services.vectors, services.parts, services.settings),
            "start Milvus, or correct RAG_MILVUS_URI",
            needs=("ledger",),
        ),
        _Probe(
            "graph",
            lambda: _graph(services.graph, services.settings),
            "start Neo4j, or correct RAG_NEO4J_URI",
            needs=("ledger",),
        ),
        _Probe(
            "model",
            lambda: _model(services),
            "check RAG_EMBED_*; a model's first use needs the network",
            needs=("ledger",),
        ),
        _Probe("ocr", lambda: _ocr(services.settings), "install tesseract-ocr again"),
        _Probe("profiles", lambda: _profiles(services.settings), "check RAG_PROFILE_URL"),
        _Probe("dagster", dagster, "check RAG_DAGSTER_HOME's dagster.yaml, and the variables and database it names"),
        _Probe("sensors", lambda: _sensors(services.ledger), "see the daemon's log", needs=("ledger",)),
    ]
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
    except DoubtError as doubt:
        return Finding(probe.name, "warning", *_cause_and_remedy(doubt, probe))
    except SetupError as error:
        return Finding(probe.name, "failed", *_cause_and_remedy(error, probe))
    except IngestError as error:
        return Finding(probe.name, "failed", str(error), probe.remedy)
    except Exception as error:
        # A library's own message may quote a URL with its password.
        log("check_failed", logging.ERROR, check=probe.name, error=error)
        return Finding(probe.name, "failed", f"{type(error).__name__}; the log has the traceback", probe.remedy)


def _cause_and_remedy(error: Exception, probe: _Probe) -> tuple[str, str]:
    cause, _, remedy = str(error).partition("; ")
    return cause, remedy or probe.remedy


def _disk(settings: Settings) -> str:
    home = settings.home
    free = shutil.disk_usage(home).free
    if free < _LOW_DISK_BYTES:
        raise DoubtError(f"only {free // MIB} MiB are free in {home}; make room, or move RAG_HOME")
    return f"{free // (1024 * MIB)} GiB are free in {home}"


def _lake(lake: Lake) -> str:
    path = f"doctor-{uuid.uuid4().hex}.json"
    lake.installation_id()
    lake.put(path, {})
    lake.delete(path)
    return f"{lake.location} can be read and written"


def _ledger(ledger: Ledger) -> str:
    return f"it belongs with the lake, as installation {ledger.installation_id}"


def _buckets(ledger: Ledger, buckets: Buckets) -> str:
    stores = [buckets.disk(name) for name in buckets.names]
    for store in stores:
        next(store.list(), None)
    if notice := scan_notice(ledger, buckets):
        raise DoubtError(notice)
    return f"{', '.join(store.location for store in stores)} can be listed"


def _nats(ledger: Ledger, nats: "NatsLink", settings: Settings) -> str:
    from rag_ingest_dagster.capture.streams import uncaptured

    waiting, url = uncaptured(ledger, nats, settings), settings.nats_url
    return f"{without_secrets(url) if url else 'embedded'}: {waiting} messages wait in {', '.join(nats.streams)}"


def _milvus(ledger: Ledger, vectors: VectorStore, parts: Parts, settings: Settings) -> str:
    uri = settings.milvus_uri
    vectors.ping()
    if (live := ledger.generations.live()) and ledger.passages.total(live.name) and not vectors.exists(live):
        raise SetupError(
            f"the collection {live.name} is missing; check RAG_MILVUS_URI, or run `rag-ingest audit --repair`"
        )
    if parts.store is not None:
        return "your own store answers"
    return f"{without_secrets(uri) if uri else 'the embedded Milvus Lite'} answers"


def _graph(graph: GraphStore, settings: Settings) -> str:
    graph.ping()
    uri = settings.neo4j_uri
    return f"{without_secrets(uri)} answers" if uri else "the embedded graph opens"


def _model(services: Services) -> str:
    embedder = services.live_embedder()
    (vector,) = embedder.embed_queries(["Is the model well?"])
    if notice := reindex_notice(services):
        raise DoubtError(notice)
    return f"{embedder.info.name} gives vectors of {len(vector)} dimensions"


def _ocr(settings: Settings) -> str:
    if not shutil.which("tesseract"):
        raise SetupError(
            "Tesseract is missing, so scans and pictures fail; install tesseract-ocr (Homebrew: tesseract)"
        )
    installed = subprocess.run(["tesseract", "--list-langs"], capture_output=True, text=True, check=True).stdout
    wanted = [language for each in settings.ocr_languages for language in each.split("+")]
    if missing := [language for language in wanted if language not in installed.splitlines()]:
        packages = " ".join(f"tesseract-ocr-{language.replace('_', '-')}" for language in missing)
        raise SetupError(
            f"Tesseract lacks {', '.join(missing)}; install {packages} (Homebrew: tesseract-lang), "
            "or change RAG_OCR_LANGUAGES"
        )
    return f"Tesseract reads {', '.join(wanted)}"


def _profiles(settings: Settings) -> str:
    if not (url := settings.profile_url):
        return "off, since RAG_PROFILE_URL is not set"
    from rag_ingest_dagster.text.profiles.chat_endpoint import ask
    from rag_ingest_dagster.text.profiles.profile import ProfileError

    try:
        ask("Answer with an empty JSON object.", settings)
    except ProfileError as error:
        raise SetupError(str(error)) from None
    return f"{without_secrets(url)} answers"


def _sensors(ledger: Ledger) -> str:
    if not (ticks := last_ticks(ledger.facts)):
        raise DoubtError("they are not running, so nothing is captured; start `rag-ingest dev` or the deployment")
    if silent := [name for name, tick in ticks.items() if not tick.recent]:
        raise SetupError(f"{' and '.join(silent)} stopped ticking; start Dagster's daemon, or see its log and the UI")
    return f"{' and '.join(ticks)} tick"
