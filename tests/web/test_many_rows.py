"""Routes whose work must not grow with all that a team, or a document, has ever had."""

import random
from collections import Counter

from sqlalchemy import event, select

from rag_ingest_dagster.stores.ledger import schema
from rag_ingest_dagster.stores.ledger.tallies import recount
from tests.support.events import TEAM, channel, deleted, doc, edit, message
from tests.web.client import at


def steps_for(api, client, path):
    """How many instructions SQLite runs to answer."""
    steps, engine = Counter(), api.home.ledger.database.engine

    def watch(connection, *_):
        connection.set_progress_handler(lambda: steps.update("x"), 1)

    event.listen(engine, "checkout", watch)
    assert client.get(path).status_code == 200
    event.remove(engine, "checkout", watch)
    engine.dispose()
    return steps["x"]


def test_counting_does_not_read_a_teams_rows(api):
    cost = {}
    for start, end in ((0, 20), (20, 200)):
        api.home.ingest(*(doc(f"d{n}", "apples", tags=[f"t{n % 3}"]) for n in range(start, end)))
        api.home.capture(doc(f"d{start}", "pears", at=1, tags=["late"]))
        cost[end] = [steps_for(api, api.public, path) for path in ("/summary", "/choices")]
    assert all(large < 1.2 * small for small, large in zip(cost[20], cost[200], strict=True)), cost
    assert api.public.get("/summary").json()["statuses"]["Indexed"] == 199


def test_the_counts_are_those_of_the_rows_whatever_has_happened(api):
    home, chance = api.home, random.Random(21)
    readers = [api.public, api.client(TEAM, "public", "team", "channel-members"), api.client(user_id="ada"), api.admin]

    def something(second):
        name, place = f"m{chance.randrange(12)}", chance.choice("ab")
        labels = {"visibility": chance.choice(["public", "team", "confidential"]), "tags": chance.sample("xyz", 2)}
        others = [
            deleted("message", name, at=second),
            channel("updated", place, at=second, private=chance.random() < 0.5),
            channel(chance.choice(["member.added", "member.removed"]), place, at=second, user_id="ada"),
        ]
        return chance.choice([*[message(name, "words", at=second, channel_id=place, **labels)] * 5, *others])

    def stored():
        return set(home.ledger.database.rows(select(schema.tallies)))

    for number in range(8):
        (home.capture if number % 3 == 1 else home.ingest)(*(something(10 * number + n) for n in range(8)))
        if number == 5:
            home.ledger.erasures.begin(home.ledger.documents.ids()[:3], [])
        for client in readers:
            # Every id has an `m`, and with `q` the rows are read.
            summary = client.get("/summary", params={"team_id": TEAM}).json()
            assert summary == client.get("/summary", params={"team_id": TEAM, "q": "m"}).json()
            listed = {each["source_id"] for each in client.get("/documents", params={"team_id": TEAM}).json()}
            pages = home.ledger.documents.pages(home.ledger.standing.with_text(TEAM))
            records = [each for page in pages for each in page if each.key.source_id in listed]
            states = [each.state for each in records if each.state and each.state.content]
            tags = Counter(tag for each in states if each.visibility != "confidential" for tag in each.tags)
            offered = client.get("/choices", params={"team_id": TEAM}).json()["tags"]
            assert {each["value"]: each["documents"] for each in offered} == tags
        kept = stored()
        recount(home.ledger.database)
        assert kept == stored() != set()


def test_a_documents_events_come_in_pages_from_the_newest(api):
    api.home.ingest(message("m", "first"), *(edit("m", f"edit {n}", at=n) for n in range(1, 7)))

    def page(**params):
        answer = api.public.get(at("documents", "m"), params=params).json()
        assert answer["events_total"] == 7
        return answer["events"]

    assert [each["outcome"] for each in page(limit=3)] == ["superseded", "superseded", "indexed"]
    assert [*page(limit=3, offset=6), *page(limit=3, offset=3), *page(limit=3)] == page()
    assert page(offset=7) == page(offset=9) == []
