"""The job that materializes the five assets."""

from typing import Any

import dagster as dg

from rag_ingest_dagster.indexing.steps.sequence import STEPS
from rag_ingest_dagster.orchestration.names import PRODUCT_TAG, Names


def ingest_job(names: Names) -> Any:
    return dg.define_asset_job(
        names.of("ingest"),
        selection=dg.AssetSelection.assets(*map(names.key, STEPS)).without_checks(),
        description="Brings Milvus and the graph to match a partition. Launched by hand, it does all of it again.",
        # A run's steps share its lease and its loaded model.
        executor_def=dg.in_process_executor,
        tags={PRODUCT_TAG: "ingest"},
    )
