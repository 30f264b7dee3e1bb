"""Another team's Dagster project, which has taken several of the names that ours would use."""

import os

import dagster as dg
import pandas as pd

from rag_ingest_dagster import build_definitions, capture_partitions
from tests.support.fakes import FakeEmbedder


class Scale(dg.ConfigurableResource):
    grams: int


@dg.asset
def raw_events(batch: Scale, services: Scale) -> int:
    return batch.grams + services.grams


@dg.asset_check(asset=raw_events)
def is_heavy() -> dg.AssetCheckResult:
    return dg.AssetCheckResult(passed=True)


@dg.op
def weigh(context: dg.OpExecutionContext) -> None:
    context.add_output_metadata({"process": os.getpid()})


@dg.job
def ingest():
    weigh()


@dg.asset(partitions_def=capture_partitions("rag_"), ins={"chunks": dg.AssetIn(["rag", "normalized_chunks"])})
def texts(chunks: pd.DataFrame) -> dg.MaterializeResult:
    return dg.MaterializeResult(metadata={"texts": " ".join(chunks.text)})


def merged(**how):
    theirs = dg.Definitions(
        assets=[raw_events, texts],
        asset_checks=[is_heavy],
        jobs=[
            ingest,
            dg.define_asset_job("down_to_texts", dg.AssetSelection.assets(texts).upstream().without_checks()),
        ],
        resources={"batch": Scale(grams=1), "services": Scale(grams=2)},
    )
    return dg.Definitions.merge(theirs, build_definitions(key_prefix="rag", name_prefix="rag_", **how))


def their_job():
    return merged().resolve_job_def("ingest")


def their_asset_job():
    return merged(embedder=FakeEmbedder()).resolve_job_def("down_to_texts")
