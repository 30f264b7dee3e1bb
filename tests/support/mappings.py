"""Mappings for tests, applied as the command does it but without Dagster."""

from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.sources.mappings.files import parse_rules, read_rules
from rag_ingest_dagster.upkeep import remapping
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.rebuild import restore_ledger
from tests.support.events import event

TICKETS = """\
- types: [ticket.opened, ticket.changed]
  doc_type: ticket
  id: payload.ticket.number        # the source id is ticket:NUMBER
  title: payload.ticket.subject
  text: payload.ticket.body
  tags: payload.ticket.labels
  metadata: {status: payload.ticket.status}
  partial: true
- types: [ticket.removed]
  doc_type: ticket
  id: payload.ticket.number
  delete: true
"""


def rules(source):
    return read_rules(source) if source == "work" else parse_rules(source.encode(), "test.yaml")


def apply(home, source):
    remapping.apply_rules(home.services, rules(source))
    return remapping.take_up(home.services)


def remove(home, doc_type):
    remapping.remove_rules(home.services, doc_type)
    return remapping.take_up(home.services)


def task(action, task_id, **fields):
    return event(f"task.{action}", task_id=task_id, **fields)


def ticket(action, number, *, at=0, **fields):
    return event(f"ticket.{action}", at=at, ticket={"number": number, **fields})


def stores(home):
    journal = [
        (row.receipt, row.disposition, row.document, row.reason)
        for partition in home.ledger.journal.partitions()
        for segment in home.ledger.journal.segments(partition)
        for raw in home.services.lake.read_segment(segment.path)[1]
        for row in home.ledger.journal.named(str(raw.receipt))
    ]
    return sorted(map(repr, home.chunks())), home.edges(), home.statuses(), journal


def assert_as_rebuilt(home):
    before = stores(home)
    assert not audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total
    with leased(home.ledger, home.services.settings, "rebuild") as lease:
        restore_ledger(home.services, lease.id, lambda *_: None)
    home.settle()
    assert not audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total
    assert stores(home) == before


def in_the_lake(home):
    lake = home.services.lake
    return b"\n".join(raw.body for path in lake.paths("segments") for raw in lake.read_segment(path)[1]).decode()
