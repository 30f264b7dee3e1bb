"""A partial event that overtakes the one with the label does not publish its text."""

from rag_ingest_dagster.domain.clock import now
from tests.support.mappings import TICKETS, apply, assert_as_rebuilt, task, ticket


def labels(home):
    return {chunk.source_id: (chunk.visibility, chunk.text) for chunk in home.chunks()}


def test_a_change_is_confidential_until_its_creation_says_who_may_read_it(home):
    apply(home, "work")
    home.ingest(*(task("updated", number, at=5, description="Sell the field.") for number in (1, 2)))
    home.ingest(task("updated", 3, description="Mend the gate.", visibility="public"))
    assert home.search("field gate") == ["task:3"]
    home.ingest(task("created", 1, title="Sale", visibility="board"), task("created", 2, title="Sale"))
    assert labels(home) == {
        "task:1": ("board", "Sell the field."),
        "task:2": ("public", "Sell the field."),
        "task:3": ("public", "Mend the gate."),
    }


def test_it_waits_only_while_a_creation_is_mapped(home):
    apply(home, TICKETS.replace("ticket.opened, ", ""))
    home.ingest(ticket("changed", 7, body="It drips."))
    assert labels(home) == {"ticket:7": ("public", "It drips.")}
    apply(home, TICKETS)
    home.settle()
    assert labels(home) == {"ticket:7": ("confidential", "")}
    assert_as_rebuilt(home)


def test_what_was_captured_before_the_upgrade_stays_public(home):
    home.ingest(ticket("changed", 7, body="It drips."))
    lake = home.services.lake
    lake.put("installation.json", lake.get("installation.json") | {"upgraded_at": now()})
    apply(home, TICKETS)
    home.ingest(ticket("changed", 8, body="It leaks."))
    assert labels(home) == {"ticket:7": ("public", "It drips."), "ticket:8": ("confidential", "")}
