"""Tells our runs from another project's, and keeps Dagster's record of them from growing for ever."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import dagster as dg

from rag_ingest_dagster.engine import tracking
from rag_ingest_dagster.indexing.steps.sequence import ASSETS
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.orchestration.names import PRODUCT_TAG
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.upkeep.housekeeping import keep_house

ENDED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_PAGE = 500


def is_ours(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Assets launched by hand carry no tag of ours, and another project may have an asset of the same name.

    A run that also has assets of that project is that project's.
    """
    if PRODUCT_TAG in run.tags:
        return True
    selected = run.asset_selection or set()
    if not run.job_snapshot_id or not selected or not all(key.path[-1] in ASSETS for key in selected):
        return False
    steps = instance.get_job_snapshot(run.job_snapshot_id).node_defs_snapshot.op_def_snaps
    return sum(PRODUCT_TAG in step.tags for step in steps) >= len(selected)


def housekeeping(services: Services, instance: dg.DagsterInstance) -> Counter[str]:
    counts, days = keep_house(services), services.settings.history_days
    counts["runs_pruned"] = prune_history(instance, days) if days else 0
    forget_lost_runs(instance, services.ledger)
    return counts


def forget_lost_runs(instance: dg.DagsterInstance, ledger: Ledger) -> None:
    """Takes the runs that Dagster no longer has off documents and operations, whose links would lead nowhere."""
    named = {*ledger.documents.run_ids(), *tracking.run_ids(ledger)}
    # Asked after the ledger, so that a run which begins meanwhile is not taken for lost.
    known = set(instance.get_run_ids())
    # An instance with no runs is more likely a command's own, beside the real one.
    if known and (lost := named - known):
        ledger.documents.forget_runs(lost)
        tracking.forget_runs(ledger, lost)


def prune_history(instance: dg.DagsterInstance, days: float) -> int:
    """Deletes our old runs with their events, but for those that hold a partition's newest materialization."""
    old = dg.RunsFilter(statuses=ENDED, updated_before=datetime.now(UTC) - timedelta(days=days))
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
        if asset.path[-1] in ASSETS
        for partition in instance.get_materialized_partitions(asset)
        for record in instance.fetch_materializations(
            dg.AssetRecordsFilter(asset, asset_partitions=[partition]), limit=1
        ).records
    }
