"""`rag-ingest dev` as a user runs it, in a folder of its own. Whatever happens, all its processes are ended."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import httpx
import nats
import psutil

from rag_ingest_dagster.engine.hosts import serving_runs
from rag_ingest_dagster.health.listing import list_documents
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local.processes import recorded
from rag_ingest_dagster.local.supervisor import LOCATION_NAME, stop_everything
from rag_ingest_dagster.settings import load_settings
from tests.support.events import TEAM

CHECKOUT = Path(__file__).parents[2]
PROGRAMS = Path(sys.executable).parent
ASSETS = ["raw_events", "normalized_chunks", "chunk_embeddings", "milvus_index", "neo4j_graph"]
"""Those that a batch writes. `connections` is materialized only by a pull."""
RECORDED = ("dev", "code", "daemon", "dagster", "api", "milvus", "nats")
ENDED = ("SUCCESS", "FAILURE", "CANCELED")
# Long enough for a machine's first export of the model.
_START_SECONDS = 400


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Dev:
    """Keyword arguments are settings, which reach the product as `RAG_*` variables."""

    def __init__(self, folder, **settings):
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        options = {"home": self.folder / "home", "dagster_port": 0, "api_port": 0, **settings}
        # A schedule that fell due during a test would add a run to it.
        options = dict.fromkeys(["reindex_cron", "audit_cron", "housekeeping_cron"], "0 0 29 2 *") | options
        self.settings = load_settings(_env_file=None, **options)
        self.environment = os.environ | {f"RAG_{name.upper()}": str(value) for name, value in options.items()}
        self.environment["PYTHONPATH"] = str(CHECKOUT)
        self.process = None
        self._seen = set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def launch(self, *command, cwd=None):
        with (self.folder / "stdout").open("w") as stdout, (self.folder / "stderr").open("w") as stderr:
            self.process = psutil.Popen(
                [str(part) for part in command],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=cwd or self.folder,
                env=self.environment,
                start_new_session=True,
                # As from a terminal, even if the tests are a background job, where `dagster dev` would never end.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        self._seen.add(self.process)

    def start(self, *arguments, through=()):
        self.launch(*through, PROGRAMS / "rag-ingest", "dev", *arguments)
        self.wait_for("dev to start", lambda: "Ctrl-C stops everything" in self.stderr, _START_SECONDS)
        return self

    @property
    def stdout(self):
        return (self.folder / "stdout").read_text()

    @property
    def stderr(self):
        return (self.folder / "stderr").read_text()

    def wait_for(self, what, look, seconds=180):
        """Gives the first true thing that `look` finds."""
        deadline = time.monotonic() + seconds
        while not (found := look()):
            assert not self.process or self.process.poll() is None, f"it ended before {what}:\n{self.stderr[-3000:]}"
            assert time.monotonic() < deadline, f"gave up waiting for {what}; see {self.settings.home / 'logs'}"
            time.sleep(0.2)
        return found

    def command(self, *arguments):
        return subprocess.run(
            [PROGRAMS / "rag-ingest", *arguments],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )

    def json(self, *arguments):
        done = self.command(*arguments, "--json")
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def exports(self, team=TEAM):
        return self.json("export", "--team", team), self.json("export", "--team", team, "--graph")

    @cached_property
    def services(self):
        """For looking often, which a command would be too slow for."""
        return Services(self.settings)

    def document(self, source_id, team=TEAM):
        return next((each for each in list_documents(self.services.ledger, team) if each["source_id"] == source_id), {})

    def wait_for_status(self, source_id, status="Indexed"):
        self.wait_for(f"{source_id} to be {status}", lambda: self.document(source_id).get("status") == status)
        return self.document(source_id)

    def url(self, name):
        return self.wait_for(name, lambda: (record := recorded(self.settings, name)) and record.ready and record.url)

    def with_jetstream(self, use):
        async def unlogged(_):
            """The caller gets the error as well."""

        async def connected():
            options = {"allow_reconnect": False, "max_reconnect_attempts": 1, "error_cb": unlogged}
            async with await nats.connect(self.url("nats"), **options) as client:
                return await use(client.jetstream(timeout=30))

        return asyncio.run(connected())

    def publish(self, *events):
        """As a producer does, with a plain client."""

        async def send(jetstream):
            for event in events:
                await jetstream.publish(event.get("event_type") or event["type"], json.dumps(event).encode())

        self.with_jetstream(send)

    def put(self, key, data):
        path, draft = Path(self.services.buckets.default.location) / key, self.folder / "upload"
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(data.encode() if isinstance(data, str) else data)
        draft.replace(path)

    def graphql(self, query, **variables):
        body = {"query": query, "variables": variables}
        answer = httpx.post(f"{self.url('dagster')}/graphql", json=body, timeout=60, trust_env=False).json()
        assert "errors" not in answer, answer["errors"]
        return next(iter(answer["data"].values()))

    def newest_materializations(self):
        query = """query($keys: [AssetKeyInput!]) {
            assetNodes(assetKeys: $keys) {assetMaterializations(limit: 1) {runId partition}}
        }"""
        return self.graphql(query, keys=[{"path": [name]} for name in ASSETS])

    def runs(self):
        """Dagster's run history, newest first."""
        found = self.graphql("{runsOrError {... on Runs {results {id jobName status tags {key value}}}}}")["results"]
        return [run | {"tags": {tag["key"]: tag["value"] for tag in run["tags"]}} for run in found]

    def wait_for_run(self, run_id):
        def ended():
            return next((run["status"] for run in self.runs() if run["id"] == run_id and run["status"] in ENDED), None)

        return self.wait_for(f"run {run_id}", ended)

    def wait_until_idle(self):
        self.wait_for(
            "the runs to end",
            lambda: all(run["status"] in ENDED or run["id"] in self._staying_runs() for run in self.runs()),
        )

    def _staying_runs(self):
        return self.live_runs()[-self.settings.live_workers :]

    def live_runs(self):
        return serving_runs(self.services.ledger, self.settings.lease_seconds)

    def live_process(self):
        """Of a live run that is at work, and has no successor."""
        return next(iter(self.live_processes()), None)

    def live_processes(self):
        lines = self.settings.log_file.read_text().splitlines()
        started = [json.loads(line) for line in lines if "live_run_started" in line and line.endswith("}")]
        pids = [each["pid"] for each in started if each["run_id"] in self._staying_runs()]
        return [run for run in self.run_processes() if run.pid in pids]

    def launch_job(self, name):
        selector = {"repositoryLocationName": LOCATION_NAME, "repositoryName": "__repository__", "jobName": name}
        mutation = """mutation($selector: JobOrPipelineSelector!) {
            launchRun(executionParams: {selector: $selector}) {... on LaunchRunSuccess {run {id}}}
        }"""
        return self.graphql(mutation, selector=selector)["run"]["id"]

    def terminate(self, run_id):
        answer = self.graphql("mutation($id: String!) {terminateRun(runId: $id) {__typename}}", id=run_id)
        assert answer["__typename"] == "TerminateRunSuccess"

    def recorded_process(self, name):
        with suppress(psutil.NoSuchProcess):
            return (record := recorded(self.settings, name)) and psutil.Process(record.pid)
        return None

    def run_processes(self):
        """The code server's children are its forkserver and a resource tracker, and the forkserver's are the runs."""
        with suppress(psutil.NoSuchProcess):
            if code := self.recorded_process("code"):
                return [run for child in code.children() for run in child.children() if is_alive(run)]
        return []

    def processes(self):
        """Those still alive of all that were ever seen here, orphans included."""
        self._seen.update(filter(None, map(self.recorded_process, RECORDED)))
        for process in list(filter(is_alive, self._seen)):
            with suppress(psutil.NoSuchProcess):
                self._seen.update(process.children(recursive=True))
        return list(filter(is_alive, self._seen))

    def close(self):
        self.processes()
        try:
            if self.process and self.process.poll() is None:
                self.process.send_signal(signal.SIGTERM)
                with suppress(psutil.TimeoutExpired):
                    self.process.wait(60)
            if "services" in vars(self):
                self.services.close()
            stop_everything(self.settings)
        finally:
            for process in self.processes():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            if self.process:
                self.process.wait()
