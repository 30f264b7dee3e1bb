"""Keeps Dagster's record of our runs from growing for ever."""

from datetime import UTC, datetime, timedelta

import dagster as dg

from rag_ingest_dagster.indexing.steps.sequence import STEPS
from rag_ingest_dagster.orchestration.dispatch import is_ours

_ENDED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_PAGE = 500


def prune_history(instance: dg.DagsterInstance, days: float) -> int:
    """Deletes our old runs with their events, but for those that hold a partition's newest materialization."""
    old = dg.RunsFilter(statuses=_ENDED, updated_before=datetime.now(UTC) - timedelta(days=days))
    needed, surplus, cursor = _showing_newest(instance), [], None
    while runs := instance.get_runs(old, cursor=cursor, limit=_PAGE):
        surplus += [run.run_id for run in runs if run.run_id not in needed and is_ours(instance, run)]
        cursor = runs[-1].run_id
    for run_id in surplus:
        instance.delete_run(run_id)
    return len(surplus)


def _showing_newest(instance: dg.DagsterInstance) -> set[str]:
    return {
        record.run_id
        for asset in instance.get_asset_keys()
        if asset.path[-1] in STEPS
        for partition in instance.get_materialized_partitions(asset)
        for record in instance.fetch_materializations(
            dg.AssetRecordsFilter(asset, asset_partitions=[partition]), limit=1
        ).records
    }
