"""Which marks a queue's next batch gets. Teams take turns, and each team's oldest work goes first."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from itertools import chain, zip_longest
from typing import Any

from sqlalchemy import BigInteger, Integer, Row, bindparam, exists, func, select, update

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.work import WITHDRAW, Queue
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.facts import Fact, Facts
from rag_ingest_dagster.stores.ledger.schema import work
from rag_ingest_dagster.stores.ledger.work import Work, within_bytes

ANY_COMPANY = 4096

_NOW: Any = bindparam("now", callable_=now, type_=BigInteger)
_LAST_SERVED = Fact[str]("turn:", "")
_MARK = select(work.c.document, work.c.weight, work.c.position, work.c.team_id, work.c.company, work.c.partition)


def _due(queue: Queue, targets: Sequence[str]) -> list[Any]:
    return [work.c.target.in_(targets), work.c.queue == queue, work.c.lease.is_(None), work.c.not_before <= _NOW]


@lru_cache(maxsize=32)
def _any_due(targets: tuple[str, ...], queues: tuple[Queue, ...]) -> Any:
    """Kept, since an idle live run asks this several times a second."""
    return select(*(exists().where(*_due(queue, targets)) for queue in queues))


@cache
def _waiting_teams(in_partition: bool) -> Any:
    """Hops from team to team along the index. Grouping would read the whole backlog for every batch."""
    in_queue = work.c.target == bindparam("target"), work.c.queue == bindparam("queue")
    first = select(func.min(work.c.team_id).label("id")).where(*in_queue).cte("teams", recursive=True)
    following = select(func.min(work.c.team_id)).where(*in_queue, work.c.team_id > first.c.id).scalar_subquery()
    teams = first.union_all(select(following).where(first.c.id.is_not(None)))
    due = [*in_queue, work.c.team_id == teams.c.id, work.c.lease.is_(None), work.c.not_before <= _NOW]
    due += [work.c.partition == bindparam("partition")] if in_partition else []
    marks = select(work.c.position).where(*due).correlate(teams).limit(bindparam("most", type_=Integer)).subquery()
    return select(teams.c.id, select(func.count()).select_from(marks).scalar_subquery())


class Queues:
    def __init__(self, database: Database, marked: Work, facts: Facts) -> None:
        self._db = database
        self._work = marked
        self._facts = facts

    def due(self, targets: Sequence[str], among: Sequence[Queue] = tuple(Queue)) -> list[Queue]:
        """Those with work that nobody has, and that is not backing off."""
        found = self._db.rows(_any_due(tuple(targets), tuple(among)))[0] if among else []
        return [queue for queue, has_work in zip(among, found, strict=True) if has_work]

    def hold_any(self, teams: Collection[str], targets: Sequence[str], queues: Sequence[Queue]) -> bool:
        """Whether they hold marks of these teams that are due, taken or not."""
        theirs = work.c.target.in_(targets), work.c.queue.in_(queues), work.c.team_id.in_(teams)
        return bool(self._db.value(select(exists().where(*theirs, work.c.not_before <= now()))))

    def next_partition(self, queue: Queue, targets: Sequence[str]) -> str | None:
        """Where the team whose turn it is has its oldest work."""
        with self._db.snapshot():
            teams = list(self._teams_in_turn(queue, targets, None, 0))
            oldest = self._oldest(queue, targets, [work.c.team_id.in_(teams[:1])], 1)
        return oldest[0].partition if oldest else None

    def take_next(
        self,
        lease: str,
        targets: Sequence[str],
        queue: Queue,
        partition: str | None,
        documents: int,
        max_bytes: int,
        workers: int = 1,
    ) -> list[str]:
        """Leases at most so many documents and bytes, but at least one document. Gives their teams.

        While more waits than one batch takes, each of several `workers` gets its part of the teams, and the next gets
        those that follow. So they seldom wait for each other's locks, and no team depends on any one of them.
        """
        chosen = [] if partition is None else [work.c.partition == partition]
        # A document's other marks go with it, but those may need a model, which a removal must not wait for.
        targets = [WITHDRAW] if queue == Queue.REMOVALS else targets
        with self._db.write((), "queues"):
            teams = self._teams_in_turn(queue, targets, partition, documents)
            part = math.ceil(len(teams) / workers) if sum(teams.values()) > documents else len(teams)
            lines = self._lines(queue, targets, chosen, dict(list(teams.items())[: min(part, documents)]), documents)
            rows = [row for row in chain.from_iterable(zip_longest(*lines)) if row]
            if not rows:
                return []
            # A suspect goes only with those that are just as suspect, and with no more of them than it may.
            rows = [row for row in rows if row.company == rows[0].company][: rows[0].company]
            taken = within_bytes(rows[:documents], max_bytes)
            served = list(dict.fromkeys(row.team_id for row in taken))
            with self._db.write(served):
                self._work.take(lease, targets, document_ids=[row.document for row in taken], suspects_too=True)
            if partition or len(served) < len(teams):
                # A batch of one partition has passed over the teams whose work lies in others.
                self._facts.set(_LAST_SERVED.of(queue), served[0] if partition else served[-1])
        return served

    def clear_some_suspicion(self, targets: Sequence[str]) -> None:
        """After a recovery went well. Else an outage that looked like crashes would leave a run for each document."""
        chosen = work.c.target.in_(targets), work.c.queue == Queue.RECOVERY, work.c.company < ANY_COMPANY
        self._db.change(update(work).where(*chosen, work.c.crashes == 0).values(company=work.c.company * 2))

    def _teams_in_turn(self, queue: Queue, targets: Sequence[str], partition: str | None, most: int) -> dict[str, int]:
        """Beginning after the team that was served last, each with the number of its marks, or with over `most`."""
        counts, given = Counter[str](), {"queue": queue, "partition": partition, "most": most + 1}
        for target in targets:
            rows = self._db.rows(_waiting_teams(partition is not None), given | {"target": target})
            counts += Counter(dict(map(tuple, rows)))
        last = self._facts.get(_LAST_SERVED.of(queue)) if len(counts) > 1 else ""
        return dict(sorted(counts.items(), key=lambda each: (each[0] <= last, each[0])))

    def _lines(
        self, queue: Queue, targets: Sequence[str], chosen: list[Any], teams: dict[str, int], room: int
    ) -> list[list[Row[Any]]]:
        """Each team's oldest documents, up to an equal share of the room that the teams with less have left."""
        lines: dict[str, list[Row[Any]]] = {team: [] for team in teams}
        whole: list[str] = []
        for place, team in enumerate(sorted(teams, key=teams.__getitem__)):
            share = max(1, room // (len(teams) - place))
            if teams[team] <= share:
                whole.append(team)
            else:
                lines[team] = self._oldest(queue, targets, [*chosen, work.c.team_id == team], share)
            room -= min(share, teams[team])
        for row in self._oldest(queue, targets, [*chosen, work.c.team_id.in_(whole)], None) if whole else ():
            lines[row.team_id].append(row)
        return list(lines.values())

    def _oldest(self, queue: Queue, targets: Sequence[str], chosen: list[Any], limit: int | None) -> list[Row[Any]]:
        """One mark of each document. The index has them in order for one target at a time."""
        groups = [[target] for target in targets] if limit else [list(targets)]
        queries = (_MARK.where(*_due(queue, each), *chosen).order_by(work.c.position).limit(limit) for each in groups)
        marks = {row.document: row for query in queries for row in self._db.rows(query)}
        return sorted(marks.values(), key=lambda row: (row.position, row.document))[:limit]
