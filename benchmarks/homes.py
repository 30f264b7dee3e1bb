"""A throw-away home, driven through the command line."""

import json
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.timing import Timed, timed
from rag_ingest_dagster.engine.reports import take_reports
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local.supervisor import stop_everything
from rag_ingest_dagster.orchestration.instance import open_instance
from rag_ingest_dagster.settings import load_settings

REPOSITORY = Path(__file__).resolve().parent.parent
RAG_INGEST = [sys.executable, "-P", "-m", "rag_ingest_dagster"]


class Home:
    def __init__(self, folder: Path, variables: Mapping[str, str]) -> None:
        self.settings = load_settings(home=folder)
        self.variables = {"RAG_HOME": str(folder), "RAG_DAGSTER_PORT": "0", "RAG_API_PORT": "0"}
        # Its processes import plugins from this package.
        self.variables |= {"PYTHONPATH": str(REPOSITORY), **variables}

    def run(self, *arguments: object) -> tuple[Timed, dict[str, Any]]:
        process = timed([*RAG_INGEST, *arguments, "--json"], self.variables)
        return process, json.loads(process.output)

    def runs(self, since: float = 0) -> list[dict[str, Any]]:
        """Each piece of work's seconds by step, and what it embedded. Today's commands report it once, in the ledger.

        The release that we compare with makes Dagster runs instead.
        """
        runs = []
        if not (self.settings.home / "dagster").exists():
            with closing(Services(self.settings)) as services:
                for report in take_reports(services.ledger, sys.maxsize).values():
                    seconds = {asset: counts["milliseconds"] / 1000 for asset, counts in report.counts.items()}
                    embedded = report.counts.get("chunk_embeddings", {}).get("chunks_embedded", 0)
                    runs.append({"steps": seconds, "embedded": embedded})
            return runs
        with open_instance(self.settings) as instance:
            for record in instance.get_run_records(ascending=True):
                if record.start_time and record.end_time and record.start_time >= since:
                    steps = sorted(instance.get_run_step_stats(record.dagster_run.run_id), key=lambda s: s.start_time)
                    reports = [
                        step.materialization_events[-1].asset_materialization.metadata
                        for step in steps
                        if step.materialization_events
                    ]
                    runs.append(
                        {
                            "steps": {step.step_key: step.end_time - step.start_time for step in steps},
                            "embedded": sum(
                                each["chunks_embedded"].value for each in reports if "chunks_embedded" in each
                            ),
                        }
                    )
        return runs


@contextmanager
def fresh_home(variables: Mapping[str, str] | None = None) -> Iterator[Home]:
    with tempfile.TemporaryDirectory(prefix="rag-bench-") as folder:
        home = Home(Path(folder), variables or {})
        try:
            yield home
        finally:
            stop_everything(home.settings)
