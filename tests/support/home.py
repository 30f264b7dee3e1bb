"""A whole installation for a test: real lake, ledger, graph, Milvus as a server answers, and the fake embedder."""

import io
import json
import uuid
from collections import Counter
from functools import cached_property

import dagster as dg
import pytest

from rag_ingest_dagster.capture.scan import scan_bucket
from rag_ingest_dagster.capture.segments import capture
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.engine.batch import Batch, live_targets
from rag_ingest_dagster.engine.hosts import attend
from rag_ingest_dagster.engine.leases import RUN, leased
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.health.listing import list_documents
from rag_ingest_dagster.indexing.steps import sequence
from rag_ingest_dagster.indexing.storage import live_generation
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local.servers import stop_servers
from rag_ingest_dagster.logs import configure_logs
from rag_ingest_dagster.orchestration.build import definitions_for
from rag_ingest_dagster.orchestration.instance import open_instance
from rag_ingest_dagster.searching import guarded
from rag_ingest_dagster.settings import load_settings
from tests.support.events import TEAM
from tests.support.fakes import FakeEmbedder

STEPS = tuple(step.run for step in sequence.ASSETS.values())


class StrictServices(Services):
    """A model named `fake-N` is a fake embedder of N dimensions."""

    @cached_property
    def fakes(self):
        return {}

    def embedder_named(self, name):
        if not name.startswith("fake-"):
            return super().embedder_named(name)
        return self.fakes.setdefault(name, FakeEmbedder(name, int(name.removeprefix("fake-"))))


class Home:
    def __init__(self, folder, milvus_uri, parts=None, rebuilding=False, **settings):
        alias = f"rag_chunks_{uuid.uuid4().hex[:8]}"
        defaults = {
            "home": folder,
            "milvus_uri": milvus_uri,
            "milvus_alias": alias,
            "embed_model": "fake-64",
            "live": False,
        }
        self.options = defaults | settings
        self.settings = load_settings(_env_file=None, **self.options)
        self.services = StrictServices(self.settings, Parts(**(parts or {})), rebuilding=rebuilding)
        configure_logs("info", self.settings.log_file)

    def reopened(self, parts=None, **changes):
        """The same installation, as another process with other settings would see it."""
        self.services.close()
        options = self.options | changes
        return Home(options.pop("home"), options.pop("milvus_uri"), parts, **options)

    @property
    def ledger(self):
        return self.services.ledger

    @property
    def bucket(self):
        return self.settings.home / "bucket"

    @property
    def embedder(self):
        return self.services.embedder(live_generation(self.services).model)

    @cached_property
    def runner(self):
        """The worker of a command."""
        worker = Worker(self.services, sequence.STEPS)
        worker.retry_pauses = (0, 0)
        return worker

    @cached_property
    def instance(self):
        return open_instance(self.settings)

    def execute(self, job, run_config=None, **how):
        """A Dagster run in this process. Raises what a failed step gave as its cause."""
        if isinstance(job, str):
            job = definitions_for(self.settings, lambda: self.services).resolve_job_def(job)
        config = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}} | (run_config or {})
        result = job.execute_in_process(config, instance=self.instance, raise_on_error=False, **how)
        if not result.success:
            errors = [event.step_failure_data.error for event in result.get_step_failure_events()]
            raise IngestError("; ".join(error.to_string() for error in errors))
        return result

    def launch(self, request):
        """Runs what a sensor asked for."""
        return self.execute(
            request.job_name, request.run_config, partition_key=request.partition_key, tags=request.tags
        )

    def as_if_ticking(self, sensor="nats_sensor"):
        attend(self.ledger, sensor)

    def tick(self, sensor):
        """Evaluates a real sensor once, and gives its run requests."""
        live_generation(self.services)
        definitions = definitions_for(self.settings, lambda: self.services)
        instance = self.instance
        context = dg.build_sensor_context(instance=instance, definitions=definitions)
        with dg.partition_loading_context(dynamic_partitions_store=instance):
            return definitions.resolve_sensor_def(sensor).evaluate_tick(context).run_requests

    def capture(self, *events):
        bodies = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in events]
        arrived, source = now(), uuid.uuid4().hex
        raws = [RawEvent(body, "test", line, arrived, place=f"{source} {line}") for line, body in enumerate(bodies, 1)]
        return capture(self.services, raws)

    def run(self, *steps, **how):
        """One batch of all free work: all steps, or these assets' with what leads up to each. Gives the counts."""
        chosen = [step for step in sequence.STEPS if not step.writes or sequence.ASSETS[step.writes[0]].run in steps]
        worker = Worker(self.services, chosen if steps else sequence.STEPS)
        live_generation(self.services)
        with leased(self.services.ledger, self.services.settings, RUN) as lease:
            self.ledger.work.take(lease.id, live_targets(self.ledger), suspects_too=True)
            done = worker.work_on(Batch(self.services, lease, self.ledger.journal.partitions(), **how))
        for failure in lease.failures.values():
            raise failure
        counts = Counter()
        for numbers in done.counts.values():
            counts.update(numbers)
        del counts["milliseconds"]
        return counts

    def settle(self):
        counts = Counter()
        for _ in range(10):
            if not self.pending:
                return counts
            counts.update(self.run())
        raise AssertionError("work keeps coming back")

    @property
    def pending(self):
        return self.ledger.work.backlog(live_targets(self.services.ledger)).documents

    def ingest(self, *events):
        self.capture(*events)
        return self.settle()

    def put(self, key, data):
        self.services.buckets.default.put(key, io.BytesIO(data.encode() if isinstance(data, str) else data))

    def scan(self, **how):
        scan = scan_bucket(self.services, float("inf"), **how)
        scan.counts.update(self.settle())
        return scan

    def chunks(self, team=TEAM):
        """What Milvus really holds, whatever the ledger says of it."""
        live, vectors = self.ledger.generations.live(), self.services.vectors
        pages = vectors.scan(live, team) if live and vectors.exists(live) else ()
        chunks = (row.chunk for page in pages for row in page)
        return sorted(chunks, key=lambda chunk: (chunk.kind, chunk.source_id, chunk.chunk_index))

    def texts(self, team=TEAM):
        """By source id, the text of each of its chunks in Milvus."""
        found = {}
        for chunk in self.chunks(team):
            found.setdefault(chunk.source_id, []).append(chunk.text)
        return found

    def edges(self, team=TEAM):
        return {(tuple(each.source), each.relation, tuple(each.target)) for each in self.services.graph.edges(team)}

    def documents(self, team=TEAM):
        return {view["source_id"]: view for view in list_documents(self.services.ledger, team)}

    def statuses(self, team=TEAM):
        return {name: (view["status"], view["reason"]) for name, view in self.documents(team).items()}

    def search(self, query, team=TEAM, visibilities=("public",), **how):
        matches = guarded.search(self.services, query, SearchFilter(team, visibilities), **how)
        return [match.source_id for match in matches]

    def close(self):
        if "instance" in vars(self):
            self.instance.dispose()
        self.services.close()
        stop_servers(self.settings)


@pytest.fixture
def make_home(tmp_path, milvus_uri):
    homes = []

    def make(parts=None, **settings):
        homes.append(Home(tmp_path / f"home{len(homes)}", milvus_uri, parts, **settings))
        return homes[-1]

    yield make
    for each in homes:
        each.close()


@pytest.fixture
def home(make_home):
    return make_home()
