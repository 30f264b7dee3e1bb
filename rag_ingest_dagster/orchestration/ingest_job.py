"""The job that materializes the five assets."""

import dagster as dg

from rag_ingest_dagster.orchestration.assets import ASSETS
from rag_ingest_dagster.orchestration.names import PRODUCT_TAG

ingest_job = dg.define_asset_job(
    "ingest",
    selection=dg.AssetSelection.assets(*ASSETS).without_checks(),
    description="Brings Milvus and the graph to match a partition. Launched by hand, it does all of it again.",
    executor_def=dg.in_process_executor,
    tags={PRODUCT_TAG: "ingest"},
)
