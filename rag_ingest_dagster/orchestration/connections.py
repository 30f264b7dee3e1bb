"""The connections in Dagster: the asset that `raw_events` is made from, and the job and schedule that pull."""

from collections import Counter
from collections.abc import Callable

import dagster as dg
from pydantic import Field

from rag_ingest_dagster.connections.pulling import Pull, due_connections, overdue
from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.health.connections import list_connections
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.orchestration.dispatch import QUIET_CONSOLE, UNFINISHED, sensor_tags
from rag_ingest_dagster.orchestration.names import CONNECTIONS, Names
from rag_ingest_dagster.orchestration.resources import give_way, reported
from rag_ingest_dagster.stores.ledger import Ledger

PULL = "pull"
_SHOWN = ("connection", "team_id", "state", "lag_seconds", "channels")


class PullConfig(dg.Config):
    team_id: str | None = Field(None, description="By default every team.")
    compare_all: bool = Field(False, description="Compare the whole history, even where that is not yet due.")
    only_due: bool = Field(False, description="Set by the schedule: leave out connections that need no pull.")


def connections_asset(names: Names) -> dg.AssetSpec:
    return dg.AssetSpec(
        names.key(CONNECTIONS),
        kinds={"slack", "matrix"},
        group_name="rag_ingest",
        description="The teams' Slack and Matrix. The job `pull` catches them up and compares them; `live` listens.",
    )


@dg.op
def catch_up_and_compare(
    context: dg.OpExecutionContext, rag_services: dg.ResourceParam[Services], config: PullConfig
) -> None:
    """Only captures. The sensors see to the indexing."""

    def work() -> None:
        ledger, settings, counts = rag_services.ledger, rag_services.settings, Counter[str]()
        # The lease lets the sensors fail this run if its process dies.
        with leased(ledger, settings, "job", context.run.run_id):
            chosen = due_connections(ledger) if config.only_due else ledger.connections.all(config.team_id)
            compare = (lambda _, channels: channels) if config.compare_all else overdue
            pull = Pull(rag_services, chosen, compare, context.run.run_id)
            for wave in pull.waves():
                counts.update(events=wave.captured.counts.total(), problems=len(wave.problems))
        views = list_connections(ledger)
        rows = [{name: each[name] for name in _SHOWN} | {"unreadable": len(each["unreadable"])} for each in views]
        metadata = {**counts, "messages_read": pull.total("messages")}
        table = {"connections": dg.MetadataValue.table([dg.TableRecord(row) for row in rows])} if rows else {}
        context.log_event(dg.AssetMaterialization(Names.in_force(ledger).key(CONNECTIONS), metadata=metadata | table))
        if pull.failures:
            raise IngestError("; ".join(f"{name}: {error}" for name, error in sorted(pull.failures.items())))

    give_way(context.run)
    reported(work, retries=False)


def pull_schedule(ledger: Callable[[], Ledger], names: Names, job: dg.JobDefinition) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=names.of("pull_schedule"),
        job=job,
        cron_schedule="* * * * *",
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Asks for a run when a connection is behind, or its catch-up or comparison is due.",
    )
    def when_due(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if not due_connections(ledger()):
            return dg.SkipReason("no connection needs a pull")
        unfinished = context.instance.get_run_records(dg.RunsFilter(job_name=job.name, statuses=UNFINISHED))
        if not all(each.start_time for each in unfinished):
            return dg.SkipReason("a run is about to start")
        config = QUIET_CONSOLE | {"ops": {catch_up_and_compare.name: {"config": {"only_due": True}}}}
        # Access rests on it, so it goes ahead of backfills.
        return dg.RunRequest(run_config=config, tags=sensor_tags(PULL, priority=9))

    return when_due
